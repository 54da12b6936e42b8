#include "model/rope.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "files/limits.hpp"

namespace tenon::models {
namespace {

/// How often a pair turns within the context that the model was first trained on.
double turns(const RopeSettings& settings, double frequency) {
  return settings.original_context * frequency / (2 * std::numbers::pi);
}

double llama3_share(const RopeSettings& settings, double frequency) {
  const double above = turns(settings, frequency) - settings.low_frequency_factor;
  const double range = settings.high_frequency_factor - settings.low_frequency_factor;
  return above < 0 ? 0 : above >= range ? 1 : above / range;
}

double yarn_share(const RopeSettings& settings, double pair) {
  const auto dimensions = static_cast<double>(settings.dimensions);
  const auto pair_that_turns = [&](double count) {
    return dimensions * std::log(turns(settings, 1) / count) / (2 * std::log(settings.base));
  };
  const double fast = pair_that_turns(settings.beta_fast);
  const double slow = pair_that_turns(settings.beta_slow);
  const double first = std::max(settings.truncate ? std::floor(fast) : fast, 0.0);
  const double last = std::min(settings.truncate ? std::ceil(slow) : slow, dimensions - 1);
  return 1 - std::clamp((pair - first) / (last == first ? 0.001 : last - first), 0.0, 1.0);
}

/// The share of a pair's frequency that is left unscaled.
double unscaled_share(const RopeSettings& settings, double pair, double frequency) {
  switch (settings.scaling) {
    case RopeScaling::Linear:
      return 0;
    case RopeScaling::Llama3:
      return llama3_share(settings, frequency);
    case RopeScaling::Yarn:
      return yarn_share(settings, pair);
    default:
      return 1;
  }
}

}  // namespace

int64_t RopeSettings::scaled_context() const {
  const bool stretches = scaling == RopeScaling::Linear || scaling == RopeScaling::Yarn;
  return stretches ? std::llround(std::min<double>(factor * original_context, kLargestSize)) : 0;
}

double yarn_attention_factor(double factor, double weight) {
  return 1 + 0.1 * weight * std::log(std::max(factor, 1.0));
}

Rope Rope::from(const RopeSettings& settings, const std::string& file) {
  limits::kHeadSize.check(settings.dimensions, file);
  const int64_t pairs = settings.dimensions / 2;
  if (!settings.divisors.empty() && std::ssize(settings.divisors) != pairs) {
    refuse(file, "it has ", settings.divisors.size(), " RoPE factors for ", pairs, " pairs");
  }
  Rope rope;
  rope.settings = settings;
  for (int64_t i = 0; i < pairs; ++i) {
    const auto pair = static_cast<double>(i);
    double frequency =
        std::pow(settings.base, -2 * pair / static_cast<double>(settings.dimensions));
    const double share = unscaled_share(settings, pair, frequency);
    frequency *= share == 1 ? 1 : share + (1 - share) / settings.factor;
    frequency /= settings.divisors.empty() ? 1 : settings.divisors[i];
    if (!(std::abs(frequency) <= std::numeric_limits<float>::max())) {
      refuse(file, "its RoPE settings give no finite frequencies");
    }
    rope.frequencies.push_back(static_cast<float>(frequency));
  }
  if (!settings.long_divisors.empty()) {
    RopeSettings longer = settings;
    longer.divisors = std::exchange(longer.long_divisors, {});
    rope.long_frequencies = from(longer, file).frequencies;
  }
  return rope;
}

const std::vector<float>& Rope::frequencies_in(int64_t context_length) const {
  const bool is_long = static_cast<double>(context_length) > settings.original_context;
  return is_long && !long_frequencies.empty() ? long_frequencies : frequencies;
}

bool Rope::has_frequencies_of(const Rope& other) const {
  return std::ranges::equal(frequencies, other.frequencies,
                            [](float a, float b) { return std::abs(a - b) <= 1e-5 * std::abs(a); });
}

RopeSettings Rope::settings_for_gguf() const {
  RopeSettings known{.scaling = settings.scaling,
                     .base = settings.base,
                     .dimensions = settings.dimensions,
                     .factor = settings.factor,
                     .original_context = settings.original_context,
                     .attention_factor = settings.attention_factor};
  if (known.scaling != RopeScaling::Llama3 && has_frequencies_of(from(known, ""))) {
    return known;
  }
  known.scaling = RopeScaling::None;
  std::vector<float> divisors = from(known, "").frequencies;
  std::ranges::transform(divisors, frequencies, divisors.begin(), std::divides());
  known.divisors = std::move(divisors);
  return known;
}

}  // namespace tenon::models
