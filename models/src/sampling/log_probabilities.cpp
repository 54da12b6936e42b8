#include "sampling/log_probabilities.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tenon::models {

std::vector<TenonScoredToken> log_probabilities(std::span<const float> logits, int32_t token,
                                                int64_t alternatives) {
  const float best = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) {
    total += std::exp(logit - best);
  }
  const auto scored = [&](int32_t each) {
    return TenonScoredToken{each, static_cast<float>(logits[each] - best - std::log(total))};
  };

  std::vector<int32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  const auto end = ids.begin() + std::min(alternatives, std::ssize(ids));
  std::ranges::partial_sort(ids, end, {}, [&](int32_t id) { return std::pair(-logits[id], id); });
  std::vector<TenonScoredToken> all{scored(token)};
  std::transform(ids.begin(), end, std::back_inserter(all), scored);
  return all;
}

}  // namespace tenon::models
