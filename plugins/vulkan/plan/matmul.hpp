// The plugin's ways to compute a matmul form.
#pragma once

#include "plan/weights.hpp"

namespace tenon::vulkan {

/// With `bytes`, the left side is rounded to int8, for integer dot products.
Strategy few_rows_strategy(const Plan& plan, const Product& product, bool bytes);
Strategy tiled_strategy(const Plan& plan, const Product& product);
Strategy matrices_strategy(const Plan& plan, const Product& product);

}  // namespace tenon::vulkan
