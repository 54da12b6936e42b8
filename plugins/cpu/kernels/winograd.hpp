// Winograd's inner product, which trades a multiplication for two additions:
//
//   a0 w0 + a1 w1 = (a0 + w1) (a1 + w0) - a0 a1 - w0 w1
//
// The last two terms each depend on one side alone, so they are found once, as corrections. The
// sums fit in 16 bits and the products wrap around exactly, so the results keep their bits.
#pragma once

#include "kernels/vectors.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {

#if defined(TENON_TIER_VNNI)
constexpr bool kHasWinograd = TENON_AVX512;
#else
constexpr bool kHasWinograd = TENON_AVX2;
#endif

/// AMD's cores have two vector adders beside their two multipliers. Intel's share two ports.
HWY_INLINE bool winograd_pays() { return kHasWinograd && is_amd(); }

/// With VNNI, one of each four words of codes is multiplied plainly, so that all four units are
/// busy. Without it both ways take four instructions, and this one waits less for a multiplier.
constexpr bool takes_winograd(int64_t word) { return TENON_AVX2 || word % 4 != 3; }

/// Adds `a[0] w[0] + a[1] w[1]` for pairs of I16, and the two terms that corrections take away.
HWY_INLINE Ints add_crossed_products(Ints sums, const Ints (&a)[2], const Ints (&w)[2]) {
  const auto add = [](Ints x, Ints y) TENON_INLINE {
#if HWY_TARGET == HWY_SCALAR
    return masked(x + y, 0xffff) + masked(x, ~0xffff) + masked(y, ~0xffff);
#else
    const hn::Repartition<int16_t, IntTag> halves;
    return hn::BitCast(kInts, hn::BitCast(halves, x) + hn::BitCast(halves, y));
#endif
  };
  return add_pair_products(sums, add(a[0], w[1]), add(a[1], w[0]));
}

HWY_INLINE void find_corrections(ShortChunk& chunk) {
  for (int64_t half = 0; half < 2 * kGroupsInChunk; ++half) {
    uint32_t products = 0;
    TENON_UNROLL
    for (int word = 0; word < kByteGroup / 8; ++word) {
      const int16_t* four = chunk.codes + half * kByteGroup / 2 + 4 * word;
      products += takes_winograd(word) ? four[0] * four[2] + four[1] * four[3] : 0;
    }
    chunk.half_corrections[half] = -products;
  }
  for (int64_t group = 0; group < kGroupsInChunk; ++group) {
    chunk.corrections[group] =
        chunk.half_corrections[2 * group] + chunk.half_corrections[2 * group + 1];
  }
}

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
