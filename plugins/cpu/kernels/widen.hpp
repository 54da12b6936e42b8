// Loads a vector of each element type, widened to its compute type.
#pragma once

#include "kernels/vectors.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {

template <TenonType kType>
constexpr int64_t kTypeBytes = kType == TENON_TYPE_F32                               ? 4
                               : kType == TENON_TYPE_F16 || kType == TENON_TYPE_BF16 ? 2
                                                                                     : 1;

template <class Stored>
HWY_INLINE auto load_narrow(const std::byte* source) {
  return hn::LoadU(hn::Rebind<Stored, IntTag>(), reinterpret_cast<const Stored*>(source));
}

template <class Stored>
HWY_INLINE Ints widen_integers(const std::byte* source) {
  return hn::PromoteTo(kInts, load_narrow<Stored>(source));
}

#if TENON_AVX2 || TENON_AVX512
using Halves = hn::Vec<hn::Rebind<int16_t, IntTag>>;

template <class Stored>
HWY_INLINE Halves load_halves(const std::byte* source) {
  if constexpr (sizeof(Stored) == 2) {
    return load_narrow<int16_t>(source);
  } else {
    return hn::PromoteTo(hn::DFromV<Halves>(), load_narrow<Stored>(source));
  }
}

/// Each value fits an I16.
HWY_INLINE Halves to_halves(Ints values) { return hn::DemoteTo(hn::DFromV<Halves>(), values); }

HWY_INLINE Floats widen_halves(Halves bits) {
#if TENON_AVX512
  return Floats{_mm512_maskz_cvtph_ps(0xffff, bits.raw)};
#else
  return Floats{_mm256_cvtph_ps(bits.raw)};
#endif
}
#else
using Halves = Ints;

template <class Stored>
HWY_INLINE Halves load_halves(const std::byte* source) {
  return widen_integers<Stored>(source);
}

HWY_INLINE Halves to_halves(Ints values) { return values; }

/// Highway's own conversion drops infinities on some targets.
HWY_INLINE Floats widen_halves(Halves bits) {
  constexpr int32_t kRebias = (127 - 15) << 23;
  const Ints magnitude = masked(bits, 0x7fff);
  const Ints normal = hn::ShiftLeft<13>(magnitude) + splat(kRebias);
  const Ints large = hn::IfThenElse(magnitude > splat(0x7bff), normal + splat(kRebias), normal);
  const Ints subnormal = bits_of(to_floats(magnitude) * splat(0x1p-24F));
  const Ints sign = hn::ShiftLeft<16>(masked(bits, 0x8000));
  return from_bits(hn::Or(sign, hn::IfThenElse(magnitude < splat(0x400), subnormal, large)));
}
#endif

/// What `widen_unscaled` leaves to multiply by, so that a sum can do it once.
template <TenonType kType>
constexpr float kWideningFactor = kType == TENON_TYPE_F8_E4M3 ? 256 : 1;

/// Turns sign-extended FP8 codes into the bits of an F16.
template <TenonType kType, class Lanes>
HWY_INLINE Lanes fp8_to_halves(Lanes codes) {
  if constexpr (kType == TENON_TYPE_F8_E5M2) {
    return hn::ShiftLeft<8>(codes);
  } else {
    // The top bit of the exponent starts as a copy of the sign. It must end as the carry out of the
    // bits below, which only NaN produces.
    const hn::DFromV<Lanes> tag;
    const Lanes moved = hn::ShiftLeft<7>(codes);
    return hn::Xor(moved, hn::And(moved + hn::Set(tag, 0x80), hn::Set(tag, 0x4000)));
  }
}

template <TenonType kType>
HWY_INLINE Floats widen_unscaled(const std::byte* source) {
  if constexpr (kType == TENON_TYPE_F32) {
    return load(reinterpret_cast<const float*>(source));
  } else if constexpr (kType == TENON_TYPE_F16) {
    return widen_halves(load_halves<int16_t>(source));
  } else if constexpr (kType == TENON_TYPE_BF16) {
    return from_bits(hn::ShiftLeft<16>(widen_integers<uint16_t>(source)));
  } else if constexpr (kType == TENON_TYPE_F8_E4M3 || kType == TENON_TYPE_F8_E5M2) {
    return widen_halves(fp8_to_halves<kType>(load_halves<int8_t>(source)));
  } else {
    static_assert(kType == TENON_TYPE_E8M0);
    const Ints exponent = widen_integers<uint8_t>(source);
    const auto extreme = hn::Or(exponent == splat(0), exponent == splat(255));
    return from_bits(hn::ShiftLeft<23>(exponent) + hn::IfThenElseZero(extreme, splat(1 << 22)));
  }
}

/// The same for adjacent vectors, whose FP8 codes may share the work of one wider vector.
template <TenonType kType, int kCount>
HWY_INLINE void widen_unscaled(const std::byte* source, Floats (&target)[kCount]) {
#if TENON_AVX2
  if constexpr (kTypeBytes<kType> == 1 && kCount == 2) {
    const hn::Repartition<int16_t, IntTag> both;
    const hn::Rebind<int8_t, decltype(both)> bytes;
    const auto halves = fp8_to_halves<kType>(
        hn::PromoteTo(both, hn::LoadU(bytes, reinterpret_cast<const int8_t*>(source))));
    target[0] = widen_halves(hn::LowerHalf(hn::DFromV<Halves>(), halves));
    target[1] = widen_halves(hn::UpperHalf(hn::DFromV<Halves>(), halves));
    return;
  }
#endif
  TENON_UNROLL
  for (int i = 0; i < kCount; ++i) {
    target[i] = widen_unscaled<kType>(source + i * kLanes * kTypeBytes<kType>);
  }
}

template <TenonType kType>
HWY_INLINE Floats widen(const std::byte* source) {
  const Floats values = widen_unscaled<kType>(source);
  return kWideningFactor<kType> == 1 ? values : values * splat(kWideningFactor<kType>);
}

/// Calls `Kernel<type>::run(arguments...)` for F32, F16, BF16 or an FP8 type.
template <template <TenonType> class Kernel, class... Arguments>
HWY_INLINE void for_float_type(TenonType type, const Arguments&... arguments) {
  switch (type) {
    case TENON_TYPE_F32:
      return Kernel<TENON_TYPE_F32>::run(arguments...);
    case TENON_TYPE_F16:
      return Kernel<TENON_TYPE_F16>::run(arguments...);
    case TENON_TYPE_BF16:
      return Kernel<TENON_TYPE_BF16>::run(arguments...);
    case TENON_TYPE_F8_E4M3:
      return Kernel<TENON_TYPE_F8_E4M3>::run(arguments...);
    default:
      return Kernel<TENON_TYPE_F8_E5M2>::run(arguments...);
  }
}

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
