// Decides where commands need a barrier between them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace tenon::vulkan {

/// The device addresses from `begin` up to `end`, which a command reads or writes.
struct Touch {
  uint64_t begin;
  uint64_t end;
  bool writes;
};

class Hazards {
 public:
  /// Notes the next command. True if a barrier must come before it.
  bool add(std::span<const Touch> touches) {
    const bool conflicts =
        unordered_.size() > kMostTracked || std::ranges::any_of(touches, [&](const Touch& now) {
          return std::ranges::any_of(unordered_, [&](const Touch& earlier) {
            return (now.writes || earlier.writes) &&
                   std::max(now.begin, earlier.begin) < std::min(now.end, earlier.end);
          });
        });
    if (conflicts) {
      clear();
    }
    unordered_.insert(unordered_.end(), touches.begin(), touches.end());
    return conflicts;
  }

  /// Notes a barrier.
  void clear() { unordered_.clear(); }

 private:
  /// Past so many, a barrier is cheaper than the search.
  static constexpr size_t kMostTracked = 256;

  std::vector<Touch> unordered_;
};

}  // namespace tenon::vulkan
