// What each subject builds. subjects.cpp has their sizes and profiles.
#pragma once

#include "generated/draft.hpp"

namespace tenon::conformance::subject {

void map_of_base_types(Draft& d);
void map_of_any_types(Draft& d);
void program_over_elements(Draft& d);

void gather(Draft& d);
void gather_quantized(Draft& d);
void scatter(Draft& d);
/// Distinct indices that change from launch to launch. A few lie outside a table of `rows`.
int32_t distinct_indices(Draft& d, sdk::Dim count, sdk::Dim rows);

void reduce_f32(Draft& d);
void reduce_any_type(Draft& d);
void norm_or_softmax(Draft& d);
void fused_rows(Draft& d);
void rope(Draft& d);
/// These add a node from `x` to `y`, with its other operands.
int32_t add_norm(Draft& d, TenonOp op, int32_t x, int32_t y);
int32_t add_rope(Draft& d, const std::string& name, int64_t head_size, int32_t x, int32_t y);

void matmul_f32(Draft& d);
void matmul_narrow(Draft& d);
void matmul_quantized(Draft& d);
void fused_products(Draft& d);
void dequantize(Draft& d);
void quantize(Draft& d);

void attention(Draft& d);

/// The extents `batch` and `rows` spread over any number of axes, and then `last`.
Shape batched_rows(Draft& d, sdk::Dim last);

}  // namespace tenon::conformance::subject
