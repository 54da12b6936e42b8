// Bounds on a layer's activations that follow from its weights, and so hold for every text.
#pragma once

#include "families/model.hpp"

namespace tenon::models {

/// On the magnitudes that a norm gives.
double norm_peak(const Model& model, int64_t layer, std::string_view norm);
/// On the magnitudes of `count` outputs of a linear layer whose input is that of a norm.
double linear_peak(const Model& model, int64_t layer, std::string_view norm, std::string_view name,
                   int64_t first, int64_t count);

}  // namespace tenon::models
