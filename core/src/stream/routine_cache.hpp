// A stream's routines, by the relative form of their segments.
#pragma once

#include <list>

#include "stream/routine.hpp"

namespace tenon::core {

/// It is bounded in number and in memory, and lets go of the routine that was used longest ago.
class RoutineCache {
 public:
  explicit RoutineCache(uint64_t most_bytes) : most_bytes_(most_bytes) {}

  /// Null on a miss. A routine is shared, since the cache may be cleared while it runs.
  std::shared_ptr<Routine> find(const Segment& segment);
  /// For the segment of the last miss.
  void add(std::shared_ptr<Routine> routine);
  void clear();
  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    std::string form;
    std::shared_ptr<Routine> routine;
  };

  std::list<Entry> entries_;  // the latest first
  std::unordered_multimap<std::string_view, std::list<Entry>::iterator> by_form_;
  uint64_t most_bytes_;
  uint64_t bytes_ = 0;
  std::string form_;
};

}  // namespace tenon::core
