// Fetches the next weights while a product computes.
#pragma once

#include "kernels/vectors.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {

/// Brings a line to the second-level cache. The address may lie outside any buffer.
HWY_INLINE void prefetch_far(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

/// How many tiles of `tile_rows` by two vectors cover some rows of an UnpackedProduct.
constexpr int64_t tiles_of(int64_t rows, int64_t tile_rows) {
  return (rows + tile_rows - 1) / tile_rows * (kTilePanels * kPanel / (2 * kLanes));
}

/// Walks through upcoming weights in a known number of turns.
class Prefetcher {
 public:
  /// A turn takes at most a line of each panel. The processor fetches a skipped one with it.
  /// Without weights it stays at `cached`, since address 0 would walk the page tables each time.
  HWY_INLINE Prefetcher(const Upcoming& upcoming, const void* cached, int64_t turns)
      : next_(reinterpret_cast<uintptr_t>(upcoming.bytes > 0 ? upcoming.first : cached)),
        panel_stride_(upcoming.panel_stride),
        step_(std::min((upcoming.bytes + turns - 1) / turns, 2 * kCacheLine)) {}

  HWY_INLINE void take_turn() {
    TENON_UNROLL
    for (int64_t panel = 0; panel < kTilePanels; ++panel) {
      prefetch_far(next_ + panel * panel_stride_);
    }
    next_ += step_;
  }

 private:
  uintptr_t next_;
  int64_t panel_stride_;
  int64_t step_;
};

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
