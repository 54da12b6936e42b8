// The plugin's ways to compute a matmul form.
#pragma once

#include "plan/weights.hpp"

namespace tenon::vulkan {

/// With `bytes`, the left side is rounded to 16-bit integers, for integer dot products.
Strategy few_rows_strategy(const Plan& plan, const Product& product, bool bytes);
/// Adds that kernel at its usual schedule for so many rows.
void add_few_rows(Plan& plan, const Product& product, bool bytes, int64_t rows);
Strategy tiled_strategy(const Plan& plan, const Product& product);
Strategy matrices_strategy(const Plan& plan, const Product& product);

/// For f16 by f16, which needs no scales: the kernel of a convolution, with one tap.
std::optional<Strategy> halves_strategy(const Plan& plan, const Product& product);

}  // namespace tenon::vulkan
