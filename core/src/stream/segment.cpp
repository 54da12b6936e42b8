#include "stream/segment.hpp"

#include <algorithm>

namespace tenon::core {

Segment Segment::part_for(std::span<const int32_t> results, std::vector<int32_t>& origins) const {
  std::vector<bool> needed(locals.size());
  for (const int32_t result : results) {
    needed[result] = true;
  }
  const auto is_needed = [&](const Op& op) {
    return needed[op.result] && locals[op.result].producer != kNone;
  };
  for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
    for (const int32_t input : inputs_of(*op)) {
      if (input != kNone && is_needed(*op)) {
        needed[input] = true;
      }
    }
  }

  Segment part;
  origins.clear();
  std::vector<int32_t> renumbered(locals.size(), kNone);
  const auto touch = [&](int32_t local) {
    if (renumbered[local] == kNone) {
      renumbered[local] = static_cast<int32_t>(origins.size());
      origins.push_back(local);
      part.locals.push_back({locals[local].kind});
      part.numbers.push_back(numbers[local]);
    }
    return renumbered[local];
  };
  for (const Op& op : ops) {
    if (!is_needed(op)) {
      continue;
    }
    const size_t first_input = part.inputs.size();
    for (const int32_t input : inputs_of(op)) {
      part.inputs.push_back(input == kNone ? kNone : touch(input));
    }
    const int32_t result = touch(op.result);
    part.locals[result].producer = static_cast<int32_t>(part.ops.size());
    part.locals[result].held = std::ranges::count(results, op.result) > 0;
    part.ops.push_back({op.recipe, first_input, result});
  }
  return part;
}

}  // namespace tenon::core
