// Integer dot products, in which a lane holds four codes of one weight row.
#pragma once

#include "kernels/vectors.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {

/// Stands for the largest code of a format whose codes are signed bytes.
constexpr int kSignedCodes = 0;

#if defined(TENON_TIER_VNNI)
/// The dot product takes any unsigned byte, and no signed one.
constexpr bool kOffsetSignedCodes = true;
#else
constexpr bool kOffsetSignedCodes = false;
#endif

/// How many words' products add up in 16 bits, against activations of at most 127; 0 for signed
/// codes. It is 1 on the tiers that sum in 32 bits, so that their formats share kernels.
constexpr int chain_length(int largest_code, int words) {
  if (kOffsetSignedCodes || !(TENON_AVX2 || TENON_AVX512)) {
    return 1;
  }
  int length = largest_code == kSignedCodes ? 0 : words;
  while (length * 2 * largest_code * 127 > INT16_MAX) {
    length /= 2;
  }
  return length;
}

/// Bytes 1 and 3 of each lane, each with its sign, as two I16.
HWY_INLINE Ints odd_bytes(Ints words) {
#if HWY_TARGET == HWY_SCALAR
  const Ints low = masked(hn::ShiftRight<24>(hn::ShiftLeft<16>(words)), 0xffff);
  return hn::Or(low, hn::ShiftLeft<16>(hn::ShiftRight<24>(words)));
#else
  const hn::Repartition<int16_t, IntTag> halves;
  return hn::BitCast(kInts, hn::ShiftRight<8>(hn::BitCast(halves, words)));
#endif
}

/// The sum of the products of a group's codes and activations, times `kFactor`.
template <int kChain, int kFactor = 1>
class ByteDot {
 public:
  /// Takes the words of the group in order. `word` is a constant once loops are unrolled.
  HWY_INLINE void add([[maybe_unused]] int word, Ints codes, Ints activations) {
#if defined(TENON_TIER_VNNI) && TENON_AVX512
    total_ =
        Ints{_mm512_dpbusd_epi32((word == 0 ? splat(0) : total_).raw, codes.raw, activations.raw)};
#elif defined(TENON_TIER_VNNI)
    total_ = Ints{
        _mm256_dpbusd_avx_epi32((word == 0 ? splat(0) : total_).raw, codes.raw, activations.raw)};
#elif TENON_AVX2 || TENON_AVX512
    constexpr int kLength = std::max(kChain, 1);
    const Pairs products = multiply(codes, activations);
    pairs_ = word % kLength == 0 ? products : pairs_ + products;
    if (word % kLength == kLength - 1) {
      total_ = add_pair_products(word < kLength ? splat(0) : total_, hn::BitCast(kInts, pairs_),
                                 splat(0x00010001 * kFactor));
      pin(total_);
    } else {
      pin(pairs_);
    }
#else
    total_ =
        add_pair_products(word == 0 ? splat(0) : total_, odd_bytes(codes), odd_bytes(activations));
    total_ = add_pair_products(total_, odd_bytes(hn::ShiftLeft<8>(codes)),
                               odd_bytes(hn::ShiftLeft<8>(activations)));
#endif
  }

  HWY_INLINE Ints total() const {
#if (TENON_AVX2 || TENON_AVX512) && !defined(TENON_TIER_VNNI)
    return total_;
#else
    static_assert(kFactor == 1 || kFactor == 255);
    return kFactor == 1 ? total_ : hn::ShiftLeft<8>(total_) - total_;
#endif
  }

 private:
#if TENON_AVX2 || TENON_AVX512
  using Pairs = hn::Vec<hn::Repartition<int16_t, IntTag>>;

  /// One factor must be unsigned, so a signed code hands its sign to the activation.
  static HWY_INLINE Pairs multiply(Ints codes, Ints activations) {
    auto left = codes.raw;
    auto right = activations.raw;
#if TENON_AVX512
    if constexpr (kChain == 0) {
      right = _mm512_mask_sub_epi8(right, _mm512_movepi8_mask(left), _mm512_setzero_si512(), right);
      left = _mm512_abs_epi8(left);
    }
    return Pairs{_mm512_maddubs_epi16(left, right)};
#else
    if constexpr (kChain == 0) {
      right = _mm256_sign_epi8(right, left);
      left = _mm256_abs_epi8(left);
    }
    return Pairs{_mm256_maddubs_epi16(left, right)};
#endif
  }

  Pairs pairs_;
#endif

  Ints total_;
};

/// Whether `look_up` ignores bits 4 to 6 of an index.
constexpr bool kLookUpMasks = TENON_AVX2 || TENON_AVX512;

/// Replaces each byte, which is below 16, by its entry in a table.
HWY_INLINE Ints look_up(const std::array<int8_t, 16>& table, Ints indices) {
#if HWY_TARGET == HWY_SCALAR
  uint32_t word = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    word |= uint32_t{static_cast<uint8_t>(table[hn::GetLane(indices) >> shift & 15])} << shift;
  }
  return splat(static_cast<int32_t>(word));
#else
  const hn::Repartition<int8_t, IntTag> bytes;
  return hn::BitCast(kInts, hn::TableLookupBytes(hn::LoadDup128(bytes, table.data()),
                                                 hn::BitCast(bytes, indices)));
#endif
}

/// On Zen 3, a gather instruction takes 11 cycles in which little else runs. The processors of the
/// higher tiers are left with theirs.
#if defined(TENON_TIER_VNNI)
constexpr bool kGathersByInserting = false;
#else
constexpr bool kGathersByInserting = TENON_AVX2;
#endif

/// A gather, lane by lane, whose indices lie in memory 4 bytes apart.
template <class Index>
HWY_INLINE Ints gather_by(const int32_t* table, const Index* indices) {
  const auto at = [=](int lane) TENON_INLINE { return table[indices[4 / sizeof(Index) * lane]]; };
#if TENON_AVX2
  const auto four = [=](int first) TENON_INLINE {
    __m128i words = _mm_cvtsi32_si128(at(first));
    words = _mm_insert_epi32(words, at(first + 1), 1);
    words = _mm_insert_epi32(words, at(first + 2), 2);
    return _mm_insert_epi32(words, at(first + 3), 3);
  };
  return Ints{_mm256_set_m128i(four(4), four(0))};
#else
  alignas(64) int32_t words[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    words[lane] = at(lane);
  }
  return load(words);
#endif
}

/// Makes a byte of each of a lane's four bits from `first` on, a multiple of 4: `set`, or zero.
HWY_INLINE Ints bits_to_bytes(Ints bits, int first, uint8_t set) {
#if HWY_TARGET == HWY_SCALAR
  return splat(((hn::GetLane(bits) >> first & 15) * 0x204081 & 0x01010101) * set);
#else
  const hn::Repartition<uint8_t, IntTag> bytes;
  static constexpr int32_t kLowest[]{0, 0x04040404, 0x08080808, 0x0c0c0c0c};
  const auto copies = hn::BitCast(
      bytes,
      hn::TableLookupBytes(bits, hn::LoadDup128(kInts, kLowest) + splat(first / 8 * 0x01010101)));
  const auto own = hn::BitCast(bytes, splat(static_cast<int32_t>(0x08040201U << first % 8)));
#if TENON_AVX2
  // This takes one step less. Bit 7 negates what it picks.
  const uint32_t last = static_cast<uint8_t>(first % 8 == 4 ? -set : set);
  const Ints picks = splat(static_cast<int32_t>(set * 0x010101U | last << 24));
  return Ints{_mm256_sign_epi8(picks.raw, hn::And(copies, own).raw)};
#else
  return hn::BitCast(kInts, hn::IfThenElseZero(hn::TestBit(copies, own), hn::Set(bytes, set)));
#endif
#endif
}

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
