// The C API's sampler, which gives the same tokens on any machine. The engine's is in sampling/.
#pragma once

#include <random>
#include <span>
#include <vector>

#include "tenon/models.h"

namespace tenon::models {

constexpr const char* kDamagedWeights =
    "a logit is NaN: the weights are damaged, so get the model again";

/// Rejects logits among which is a NaN.
void require_numbers(std::span<const float> logits);

class Sampler {
 public:
  explicit Sampler(const TenonSamplerOptions& options);

  bool greedy() const { return options_.temperature == 0 || options_.top_k == 1; }
  int32_t pick(std::span<const float> logits);

 private:
  struct Choice {
    double weight;  // its logit, and later the sum of the weights up to it
    int32_t token;
  };

  TenonSamplerOptions options_;
  std::mt19937_64 random_;
  std::vector<Choice> choices_;
};

}  // namespace tenon::models
