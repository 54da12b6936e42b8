// Seeded data for timing. Zeros would run faster than real values do.
#pragma once

#include "tenon/tenon.hpp"

namespace tenon::host {

/// Normally distributed elements.
Tensor random_tensor(const Context& context, TenonType type, const Shape& shape);

/// A matrix of random weights. `kind` is an element type or one of quantized_kinds().
Graph::Constant random_weights(const Context& context, const std::string& kind, int64_t rows,
                               int64_t columns);
std::vector<std::string> quantized_kinds();

}  // namespace tenon::host
