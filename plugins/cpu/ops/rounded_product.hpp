// Products of quantized weights and rounded activations.
#pragma once

#include "ops/panels.hpp"
#include "ops/product.hpp"

namespace tenon::cpu {

/// Sets the tile's sums, by the kernels that suit the form of its left rows.
void multiply_rounded(const Tier& tier, const Tile& tile, const Panels& panels);

}  // namespace tenon::cpu
