#include "sampling/pick.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <vector>

namespace tenon::models {
namespace {

/// A token that is e³⁰ times less likely than the best is never picked.
constexpr double kNegligibleExponent = 30;

struct Candidate {
  int32_t token;
  double weight;  // first its logit
};
using Candidates = std::vector<Candidate>;

std::vector<float> adjusted(std::span<const float> logits, const Pick& pick) {
  std::vector<float> scores(logits.size());
  std::ranges::transform(logits, scores.begin(),
                         [](float each) { return std::min(each, FLT_MAX); });
  for (const auto& [token, bias, divisor, penalty] : pick.adjustments) {
    const float biased = scores[token] + bias;
    scores[token] = std::min((biased > 0 ? biased / divisor : biased * divisor) - penalty, FLT_MAX);
  }
  for (size_t token = 0; token < scores.size() && !pick.mask.empty(); ++token) {
    if ((pick.mask[token / 32] >> token % 32 & 1U) == 0) {
      scores[token] = -INFINITY;
    }
  }
  return scores;
}

std::vector<double> weights_from(const Candidates& candidates, double least) {
  std::vector<double> weights;
  for (const Candidate& each : candidates) {
    if (each.weight >= least) {
      weights.push_back(each.weight);
    }
  }
  return weights;
}

void keep_from(Candidates& candidates, double least) {
  std::erase_if(candidates, [&](const Candidate& each) { return each.weight < least; });
}

double total_of(const Candidates& candidates) {
  double total = 0;
  for (const Candidate& each : candidates) {
    total += each.weight;
  }
  return total;
}

void keep_top_k(Candidates& candidates, int64_t count) {
  if (count > 0 && count < std::ssize(candidates)) {
    std::vector<double> weights = weights_from(candidates, -INFINITY);
    std::ranges::nth_element(weights, weights.begin() + count - 1, std::greater());
    keep_from(candidates, weights[count - 1]);
  }
}

void keep_top_p(Candidates& candidates, double share) {
  if (share == 1) {
    return;
  }
  const double total = total_of(candidates);
  // All tokens below this weight hold less than the share that is cut, so they need no sorting.
  const double light = (1 - share) * total / static_cast<double>(candidates.size());
  std::vector<double> weights = weights_from(candidates, std::min(light, 1.0));
  std::ranges::sort(weights, std::greater());
  double left = share * total;
  const auto last = std::ranges::find_if(weights.begin(), weights.end() - 1,
                                         [&](double weight) { return (left -= weight) <= 0; });
  keep_from(candidates, *last);
}

}  // namespace

int32_t pick_on_host(std::span<const float> logits, const Pick& pick) {
  const SamplingSettings& settings = pick.settings;
  const std::vector<float> scores = adjusted(logits, pick);
  if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) {
    return kNotNumbers;
  }
  const auto best = std::ranges::max_element(scores);
  if (*best <= -FLT_MAX) {
    return kNoneAllowed;
  }
  if (settings.greedy()) {
    return static_cast<int32_t>(best - scores.begin());
  }

  Candidates candidates;
  const double negligible = *best - kNegligibleExponent * settings.temperature;
  for (int32_t token = 0; token < std::ssize(scores); ++token) {
    if (scores[token] >= negligible) {
      candidates.push_back({token, scores[token]});
    }
  }
  keep_top_k(candidates, settings.top_k);
  for (Candidate& each : candidates) {
    each.weight = std::exp((each.weight - *best) / settings.temperature);
  }
  keep_top_p(candidates, settings.top_p);
  keep_from(candidates, settings.min_p);

  double left = pick.draw * total_of(candidates);
  const auto reaches = [&](const Candidate& each) { return (left -= each.weight) < 0; };
  return std::ranges::find_if(candidates.begin(), candidates.end() - 1, reaches)->token;
}

}  // namespace tenon::models
