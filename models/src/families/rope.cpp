// RoPE's frequencies under each kind of scaling.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "families/model.hpp"
#include "files/limits.hpp"

namespace tenon::models {
namespace {

/// How often a pair turns within the context that the model was first trained on.
double turns(const RopeSettings& settings, double frequency) {
  return settings.original_context * frequency / (2 * std::numbers::pi);
}

/// The share of a pair's frequency that is left unscaled.
double llama3_share(const RopeSettings& settings, double frequency) {
  return std::clamp((turns(settings, frequency) - settings.low_frequency_factor) /
                        (settings.high_frequency_factor - settings.low_frequency_factor),
                    0.0, 1.0);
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

}  // namespace

Rope Rope::from(const RopeSettings& settings, const std::string& file) {
  const std::string& type = settings.type;
  const bool plain = type == "default" || type == "none";
  if (!plain && type != "linear" && type != "llama3" && type != "yarn") {
    refuse(file, "the RoPE scaling \"", type,
           "\" is not supported; these are: linear, llama3, yarn");
  }
  if (!(settings.base > 0) || (!plain && !(settings.factor > 0))) {
    refuse(file, "RoPE's base and its scaling's factor must be given, and be positive");
  }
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
    const double share = plain              ? 1
                         : type == "llama3" ? llama3_share(settings, frequency)
                         : type == "yarn"   ? yarn_share(settings, pair)
                                            : 0;
    frequency *= share == 1 ? 1 : share + (1 - share) / settings.factor;
    frequency /= settings.divisors.empty() ? 1 : settings.divisors[i];
    if (!std::isfinite(frequency)) {
      refuse(file, "its RoPE settings give no finite frequencies");
    }
    rope.frequencies.push_back(static_cast<float>(frequency));
  }
  if (type == "yarn") {
    // Queries and keys are each longer by this factor.
    const double factor = settings.attention_factor > 0
                              ? settings.attention_factor
                              : 1 + 0.1 * std::log(std::max(settings.factor, 1.0));
    rope.score_factor = factor * factor;
  }
  return rope;
}

}  // namespace tenon::models
