// Where kernels make up for hardware that takes subnormal f32 values as zero.
#pragma once

#include <algorithm>

#include "tenon/sdk/gpu/plan.hpp"

namespace tenon::sdk::gpu {

/// Whether decoders and norms go through the tn_gradual_ functions. They do not where they feed a
/// sum of products, which flushes what they would keep.
inline bool emulates_subnormals(const Plan& plan) {
  return plan.target.flushes_subnormals &&
         std::ranges::none_of(plan.request.nodes, [](const Node& node) {
           return node.op == TENON_OP_MATMUL || node.op == TENON_OP_ATTENTION;
         });
}

}  // namespace tenon::sdk::gpu
