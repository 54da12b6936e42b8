// Each file of this folder adds the cases of one subject.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/catalog.hpp"

namespace tenon::conformance {

using sdk::kNone;
using sdk::text;
using sdk::type_name;
using Terms = Problem::Terms;

constexpr TenonType kF32 = TENON_TYPE_F32;
constexpr TenonType kF16 = TENON_TYPE_F16;
constexpr TenonType kBf16 = TENON_TYPE_BF16;
constexpr TenonType kI32 = TENON_TYPE_I32;
constexpr TenonType kI64 = TENON_TYPE_I64;
constexpr TenonType kBool = TENON_TYPE_BOOL;
inline constexpr std::array kFloats{kF32, kF16, kBf16};
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// The views that any operand may have, and those that a written one may.
inline constexpr std::array kInputViews{View::Misaligned, View::Padded,   View::Spread,
                                        View::Transposed, View::Reversed, View::Broadcast};
inline constexpr std::array kOutputViews{View::Misaligned, View::Padded, View::Spread,
                                         View::Transposed};

/// Adds c[m, n] = a[m, k] times b[n, k] for two operands that are there, with an f32 or i32 result.
int32_t multiply(Problem& problem, int32_t a, int32_t b);
/// Adds the frequencies of a RoPE.
int32_t rope_frequencies(Problem& problem, int64_t pairs);
/// A small problem for cases about something other than its numbers.
Problem affine_problem(int64_t count);
/// Adds `step` to each of `count` I32 in place. Its two operands are the same memory.
sdk::Request counter_request(int32_t step = 1, int64_t count = 1);

void add_negotiation_cases(Catalog& catalog);
void add_memory_cases(Catalog& catalog);
void add_queue_cases(Catalog& catalog);
void add_extension_cases(Catalog& catalog);
void add_map_cases(Catalog& catalog);
void add_reduce_cases(Catalog& catalog);
void add_indexing_cases(Catalog& catalog);
void add_matmul_cases(Catalog& catalog);
void add_quantized_cases(Catalog& catalog);
void add_row_cases(Catalog& catalog);
void add_attention_cases(Catalog& catalog);
void add_expert_cases(Catalog& catalog);
void add_head_cases(Catalog& catalog);
void add_recurrence_cases(Catalog& catalog);
void add_window_cases(Catalog& catalog);
void add_ordering_cases(Catalog& catalog);
void add_fused_cases(Catalog& catalog);
void add_program_cases(Catalog& catalog);
void add_feature_cases(Catalog& catalog);
void add_known_fault_cases(Catalog& catalog);
void add_float_edge_cases(Catalog& catalog);
void add_quantity_cases(Catalog& catalog);
void add_leak_cases(Catalog& catalog);
void add_large_cases(Catalog& catalog);
// These are in generated/ and models/.
void add_request_cases(Catalog& catalog);
void add_unknown_value_sweeps(Catalog& catalog);
void add_interleaving_cases(Catalog& catalog);
void add_dataflow_cases(Catalog& catalog);
void add_long_cases(Catalog& catalog);
void add_model_cases(Catalog& catalog);

inline Catalog all_cases() {
  Catalog catalog;
  for (const auto add : {add_negotiation_cases,  add_memory_cases,    add_queue_cases,
                         add_extension_cases,    add_map_cases,       add_reduce_cases,
                         add_indexing_cases,     add_matmul_cases,    add_quantized_cases,
                         add_row_cases,          add_attention_cases, add_fused_cases,
                         add_program_cases,      add_feature_cases,   add_known_fault_cases,
                         add_float_edge_cases,   add_quantity_cases,  add_leak_cases,
                         add_model_cases,        add_long_cases,      add_dataflow_cases,
                         add_interleaving_cases, add_request_cases,   add_unknown_value_sweeps,
                         add_expert_cases,       add_head_cases,      add_recurrence_cases,
                         add_window_cases,       add_ordering_cases,  add_large_cases}) {
    add(catalog);
  }
  return catalog;
}

}  // namespace tenon::conformance
