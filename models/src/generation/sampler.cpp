#include "generation/sampler.hpp"

#include <algorithm>
#include <cmath>

#include "error.hpp"

namespace tenon::models {

void require_numbers(std::span<const float> logits) {
  require(std::ranges::none_of(logits, [](float logit) { return std::isnan(logit); }),
          kDamagedWeights);
}

Sampler::Sampler(const TenonSamplerOptions& options) : options_(options), random_(options.seed) {
  require(options.temperature >= 0 && std::isfinite(options.temperature),
          "the temperature cannot be ", options.temperature);
  require(options.top_p >= 0 && options.top_p <= 1, "top-p must be from 0 to 1, and is ",
          options.top_p);
}

int32_t Sampler::pick(std::span<const float> logits) {
  require(!logits.empty() && logits.size() <= INT32_MAX, "there cannot be ", logits.size(),
          " logits");
  require_numbers(logits);
  const auto best = std::ranges::max_element(logits);
  if (greedy() || std::isinf(*best)) {
    return static_cast<int32_t>(best - logits.begin());
  }

  // What is this much less likely than the best token could not change a sum of doubles.
  const double negligible = *best - 50 * options_.temperature;
  choices_.clear();
  for (int32_t token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] >= negligible) {
      choices_.push_back({logits[token], token});
    }
  }
  const bool nucleus = options_.top_p > 0 && options_.top_p < 1;
  if (options_.top_k > 0 || nucleus) {
    const auto kept =
        std::min<ptrdiff_t>(std::ssize(choices_), options_.top_k > 0 ? options_.top_k : UINT32_MAX);
    std::ranges::partial_sort(choices_, choices_.begin() + kept, {}, [](const Choice& each) {
      return std::pair(-each.weight, each.token);
    });
    choices_.resize(kept);
  }
  double total = 0;
  for (Choice& each : choices_) {
    total += std::exp((each.weight - *best) / options_.temperature);
    each.weight = total;
  }
  if (nucleus) {
    total = std::ranges::lower_bound(choices_, total * options_.top_p, {}, &Choice::weight)->weight;
  }
  // The standard fixes the generator's output, but not that of its distributions.
  const double draw = static_cast<double>(random_() >> 11U) * 0x1p-53 * total;
  return std::ranges::lower_bound(choices_, draw, {}, &Choice::weight)->token;
}

}  // namespace tenon::models
