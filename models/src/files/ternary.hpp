// TQ1_0, which packs five values of -1, 0 or 1 into a byte.
#pragma once

#include "files/weights.hpp"

namespace tenon::models {

constexpr uint32_t kTernaryType = 34;
constexpr int64_t kTernaryBlockBytes = 54;

/// Gives a tensor of TQ1_0 the same values in TQ2_0, which kernels read without dividing.
void widen_ternary(Weight& weight);

}  // namespace tenon::models
