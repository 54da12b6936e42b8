// The vectors of the tier that is being compiled, which CMake names in TENON_TIER.
//
// Every vector has 32-bit lanes, even where a lane holds four bytes, so that the kernels also run
// on Highway's one-lane target. Only the code between TENON_TIER_BEGIN and TENON_TIER_END gets the
// tier's instructions: a compiler flag would leak them into inline functions that all tiers share.
#pragma once

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "kernels/tier.hpp"

#if defined(TENON_TIER_FEATURES)
#define TENON_TIER_BEGIN HWY_PUSH_ATTRIBUTES(HWY_TARGET_STR "," TENON_TIER_FEATURES)
#define TENON_TIER_END HWY_POP_ATTRIBUTES
#elif defined(HWY_TARGET_STR)
#define TENON_TIER_BEGIN HWY_PUSH_ATTRIBUTES(HWY_TARGET_STR)
#define TENON_TIER_END HWY_POP_ATTRIBUTES
#else
#define TENON_TIER_BEGIN
#define TENON_TIER_END
#endif

#define TENON_AVX512 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)
#define TENON_AVX2 (HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2)
/// For lambdas.
#define TENON_INLINE __attribute__((always_inline))
#define TENON_UNROLL _Pragma("GCC unroll 16")

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::ScalableTag<int32_t>;
using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<IntTag>;

constexpr FloatTag kFloats;
constexpr IntTag kInts;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
constexpr int64_t kCacheLine = 64;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// A tile of a product is two vectors wide, or one panel if that is more.
constexpr int64_t kTilePanels = kLanes == kPanel ? 2 : 1;
/// See ShortKernels.
constexpr int64_t kMostSplitRows = TENON_AVX512 ? 3 : TENON_AVX2 ? 2 : 0;

HWY_INLINE bool is_amd() {
#if TENON_AVX2 || TENON_AVX512
  return __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Ints splat(int32_t value) { return hn::Set(kInts, value); }
HWY_INLINE Floats load(const float* source) { return hn::LoadU(kFloats, source); }
HWY_INLINE Ints load(const int32_t* source) { return hn::LoadU(kInts, source); }
HWY_INLINE void store(Floats values, float* target) { hn::StoreU(values, kFloats, target); }
HWY_INLINE void store(Ints values, int32_t* target) { hn::StoreU(values, kInts, target); }

HWY_INLINE Ints bits_of(Floats values) { return hn::BitCast(kInts, values); }
HWY_INLINE Floats from_bits(Ints bits) { return hn::BitCast(kFloats, bits); }
HWY_INLINE Floats to_floats(Ints values) { return hn::ConvertTo(kFloats, values); }
HWY_INLINE Ints masked(Ints values, int32_t mask) { return hn::And(values, splat(mask)); }

/// Four bytes of any alignment, in every lane.
HWY_INLINE Ints splat_word(const void* source) {
  int32_t word = 0;
  std::memcpy(&word, source, sizeof(word));
  return splat(word);
}

/// Keeps the sign.
HWY_INLINE Ints shift_right(Ints values, int bits) {
#if TENON_AVX2 || TENON_AVX512
  return __builtin_constant_p(bits) ? hn::ShiftRightSame(values, bits) : values >> splat(bits);
#else
  return hn::ShiftRightSame(values, bits);
#endif
}

HWY_INLINE float sum_of_lanes(Floats values) {
  return hn::GetLane(hn::SumOfLanes(kFloats, values));
}
HWY_INLINE float greatest_lane(Floats values) {
  return hn::GetLane(hn::MaxOfLanes(kFloats, values));
}

/// The address may lie outside any buffer.
HWY_INLINE void prefetch(const void* base, int64_t offset) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset));
}

/// Keeps the compiler from putting off the additions to a sum, which would spill every product.
template <class Vector>
HWY_INLINE void pin([[maybe_unused]] Vector& vector) {
#if TENON_AVX2 || TENON_AVX512
  asm volatile("" : "+v"(vector.raw));
#endif
}

/// Adds the products of the two I16 halves of each lane.
HWY_INLINE Ints add_pair_products(Ints sums, Ints a, Ints b) {
#if defined(TENON_TIER_VNNI) && TENON_AVX512
  return Ints{_mm512_dpwssd_epi32(sums.raw, a.raw, b.raw)};
#elif defined(TENON_TIER_VNNI)
  return Ints{_mm256_dpwssd_avx_epi32(sums.raw, a.raw, b.raw)};
#elif HWY_TARGET == HWY_SCALAR
  const auto low = [](Ints pair) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(pair)); };
  return sums + low(a) * low(b) + hn::ShiftRight<16>(a) * hn::ShiftRight<16>(b);
#else
  const hn::Repartition<int16_t, IntTag> halves;
  Ints second = splat(0);
  const Ints first = hn::ReorderWidenMulAccumulate(kInts, hn::BitCast(halves, a),
                                                   hn::BitCast(halves, b), splat(0), second);
  return sums + hn::RearrangeToOddPlusEven(first, second);
#endif
}

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
