// Runs of consecutive numbers, and their division into pieces.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tenon::cpu {

struct Range {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
  /// Piece number `number`, where all but the last have `size`. Past the end it is empty.
  Range piece(int64_t number, int64_t size) const {
    return {first + number * size, std::clamp<int64_t>(count - number * size, 0, size)};
  }
};

template <class Visit>
void for_pieces(Range range, int64_t size, Visit visit) {
  for (int64_t first = range.first; first < range.end(); first += size) {
    visit(Range{first, std::min(size, range.end() - first)});
  }
}

}  // namespace tenon::cpu
