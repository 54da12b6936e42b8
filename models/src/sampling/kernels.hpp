// Picks as programs, which every plugin with atomics runs.
#pragma once

#include "sampling/pick.hpp"
#include "tenon/graph.hpp"

namespace tenon::models {

/// A pick as the kernels read it. One for each row starts a buffer of 32-bit words, whose rest
/// holds the adjustments and the masks.
struct DevicePick {
  float inverse_temperature;
  float key_scale;       // keys for each unit that a logit lies below the best
  float least_exponent;  // the logarithm of min-p
  int32_t top_k;         // 0: all
  int32_t top_p;         // in 2⁻³¹; 0: all
  int32_t draw;          // in 2⁻³¹
  int32_t adjustments_start = 0;
  int32_t adjustments_end = 0;
  int32_t mask_start = 0;  // 0: none

  static DevicePick of(const Pick& pick);
};

bool runs_sampling_kernels(const TenonDeviceInfo& device);
/// The token of each row of f32 `logits` [rows, vocabulary].
Value picked_tokens(const Value& logits, const Value& words, int64_t most_rows,
                    const TenonDeviceInfo& device);

}  // namespace tenon::models
