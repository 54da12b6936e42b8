#include "memory/arena.hpp"

#include <iterator>

namespace tenon::core {
namespace {

uint64_t aligned(uint64_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace

void Arena::add_gap(uint64_t offset, uint64_t bytes) {
  if (bytes > 0) {
    gaps_[offset] = bytes;
    gaps_by_size_.emplace(bytes, offset);
  }
}

void Arena::remove_gap(uint64_t offset) {
  gaps_by_size_.erase({gaps_.at(offset), offset});
  gaps_.erase(offset);
}

uint64_t Arena::end_of_blocks() const {
  const bool ends_in_gap =
      !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_;
  return ends_in_gap ? gaps_.rbegin()->first : size_;
}

uint64_t Arena::size_with(uint64_t bytes) const {
  const bool fits = gaps_by_size_.lower_bound({aligned(bytes), 0}) != gaps_by_size_.end();
  return fits ? size_ : end_of_blocks() + aligned(bytes);
}

uint64_t Arena::take(uint64_t bytes) {
  bytes = aligned(bytes);
  if (bytes == 0) {
    return 0;
  }
  if (const auto best = gaps_by_size_.lower_bound({bytes, 0}); best != gaps_by_size_.end()) {
    const auto [size, offset] = *best;
    remove_gap(offset);
    add_gap(offset + bytes, size - bytes);
    return offset;
  }
  const uint64_t offset = end_of_blocks();
  if (offset < size_) {
    remove_gap(offset);
  }
  size_ = offset + bytes;
  return offset;
}

void Arena::give_back(uint64_t offset, uint64_t bytes) {
  bytes = aligned(bytes);
  if (bytes == 0) {
    return;
  }
  if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
    bytes += next->second;
    remove_gap(next->first);
  }
  if (const auto next = gaps_.lower_bound(offset); next != gaps_.begin()) {
    if (const auto [start, size] = *std::prev(next); start + size == offset) {
      remove_gap(start);
      offset = start;
      bytes += size;
    }
  }
  add_gap(offset, bytes);
}

}  // namespace tenon::core
