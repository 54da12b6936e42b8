// The model's own probabilities, before any penalty, filter or constraint.
#pragma once

#include <span>
#include <vector>

#include "tenon/engine.h"

namespace tenon::models {

/// That of `token`, and then those of the `alternatives` likeliest tokens, the likeliest first.
std::vector<TenonScoredToken> log_probabilities(std::span<const float> logits, int32_t token,
                                                int64_t alternatives);

}  // namespace tenon::models
