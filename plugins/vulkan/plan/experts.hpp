// The plugin's own ways to compute an indexed matmul.
#pragma once

#include "plan/target.hpp"
#include "tenon/sdk/gpu/experts.hpp"

namespace tenon::vulkan {

/// A GEMV on integer dot products, if the device and the weights allow one.
std::optional<Strategy> expert_bytes_strategy(const Plan& plan, const IndexedProduct& product);

}  // namespace tenon::vulkan
