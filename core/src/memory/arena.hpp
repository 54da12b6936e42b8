// The memory plan: places in one buffer for blocks whose lifetimes are known.
#pragma once

#include <cstdint>
#include <map>
#include <set>

namespace tenon::core {

/// Hands out offsets in the order of a plan's steps. What is given back is used again.
class Arena {
 public:
  /// The offset is a multiple of 256.
  uint64_t take(uint64_t bytes);
  void give_back(uint64_t offset, uint64_t bytes);
  /// The size of a buffer that holds every block so far.
  uint64_t size() const { return size_; }
  /// What that would be after `take`.
  uint64_t size_with(uint64_t bytes) const;

 private:
  void add_gap(uint64_t offset, uint64_t bytes);
  void remove_gap(uint64_t offset);
  uint64_t end_of_blocks() const;

  uint64_t size_ = 0;
  std::map<uint64_t, uint64_t> gaps_;                     // offset to size
  std::set<std::pair<uint64_t, uint64_t>> gaps_by_size_;  // size and offset
};

}  // namespace tenon::core
