// One choice of a token from a row of logits.
#pragma once

#include <span>

#include "sampling/settings.hpp"

namespace tenon::models {

/// What happens to one token's logit, in this order.
struct Adjustment {
  int32_t token = 0;
  float bias = 0;     // is added
  float divisor = 1;  // divides a positive logit, and multiplies a negative one
  float penalty = 0;  // is subtracted
};

/// After the adjustments and the mask come temperature, top-k, top-p and min-p, as in transformers.
/// A filter keeps all tokens that tie at its edge. The tokens that are left share the range from 0
/// to 1 in the order of their ids, and `draw` falls on one of them.
struct Pick {
  SamplingSettings settings;
  std::span<const Adjustment> adjustments;  // of distinct tokens
  std::span<const uint32_t> mask;           // a bit for each token that may come; empty if all may
  double draw = 0;
};

/// What a pick gives in place of a token.
constexpr int32_t kNotNumbers = -1;
constexpr int32_t kNoneAllowed = -2;

/// For logits that are in the host's memory.
int32_t pick_on_host(std::span<const float> logits, const Pick& pick);

}  // namespace tenon::models
