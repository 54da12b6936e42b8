// The plugin's own ways to compute an indexed matmul.
#pragma once

#include "plan/weights.hpp"
#include "tenon/sdk/gpu/experts.hpp"

namespace tenon::vulkan {

Weights weights_of(const Plan& plan, const IndexedProduct& product);

/// Defines a.experts, a.columns, the names of formats.glsl for weights that have a reader, and:
///
///   WeightRow expert_row(expert, job, int side)     a job past the last gets the last column
///   void finish_row(row, job, float first, float second)      runs the form's MAP, and stores
void define_expert_weights(Source& source, const IndexedProduct& product);

/// A GEMV on integer dot products, if the device and the weights allow one.
std::optional<Strategy> expert_bytes_strategy(const Plan& plan, const IndexedProduct& product);

}  // namespace tenon::vulkan
