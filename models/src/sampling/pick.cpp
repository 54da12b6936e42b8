#include "sampling/pick.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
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

std::vector<double> weights_of(const Candidates& candidates) {
  std::vector<double> weights(candidates.size());
  std::ranges::transform(candidates, weights.begin(), &Candidate::weight);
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
    std::vector<double> weights = weights_of(candidates);
    std::ranges::nth_element(weights, weights.begin() + count - 1, std::greater());
    keep_from(candidates, weights[count - 1]);
  }
}

/// Halves the range that holds the edge again and again, which is quicker than to sort it.
void keep_top_p(Candidates& candidates, double share) {
  if (share == 1) {
    return;
  }
  std::vector<double> weights = weights_of(candidates);
  double wanted = share * total_of(candidates);
  std::span<double> range = weights;
  while (range.size() > 1) {
    const std::span<double> heavier = range.first(range.size() / 2);
    std::ranges::nth_element(range, range.begin() + std::ssize(heavier), std::greater());
    if (const double sum = std::accumulate(heavier.begin(), heavier.end(), 0.0); sum >= wanted) {
      range = heavier;
    } else {
      wanted -= sum;
      range = range.subspan(heavier.size());
    }
  }
  keep_from(candidates, range[0]);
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
