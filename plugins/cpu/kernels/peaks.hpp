// Which groups of activations may be rounded to 16 bits.
#pragma once

#include "kernels/vectors.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {

constexpr int kVectorsInGroup = kByteGroup / kLanes;
/// Between these peaks, a group's scale, its sums and its small parts are all normal floats.
constexpr float kSmallestPeak = 0x1p-80F;
constexpr float kLargestPeak = 0x1p100F;

/// The greatest magnitude in a group, or NaN if it has one.
HWY_INLINE float peak_of_group(const float* values) {
  // Magnitudes order as their bits do, and there NaN is the greatest.
  Ints magnitudes = splat(0);
  TENON_UNROLL
  for (int vector = 0; vector < kVectorsInGroup; ++vector) {
    magnitudes = hn::Max(magnitudes, masked(bits_of(load(values + vector * kLanes)), INT32_MAX));
  }
  return hn::GetLane(from_bits(hn::MaxOfLanes(kInts, magnitudes)));
}

HWY_INLINE bool may_round(float peak, float limit) {
  return peak >= kSmallestPeak && peak <= limit;
}

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
