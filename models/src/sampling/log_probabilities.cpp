#include "sampling/log_probabilities.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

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

  std::vector<TenonScoredToken> all{scored(token)};
  std::vector<int32_t> ids(std::min(alternatives, std::ssize(logits)));
  if (!ids.empty()) {
    const auto rank = [&](int32_t id) { return std::pair(-logits[id], id); };
    std::ranges::partial_sort_copy(std::views::iota(0, static_cast<int32_t>(logits.size())), ids,
                                   {}, rank, rank);
  }
  std::ranges::transform(ids, std::back_inserter(all), scored);
  return all;
}

}  // namespace tenon::models
