// Decodes a lane's 16 values of packed.cu's layout into 8 pairs of f16, for a tensor core.
#include "packed.cu"

TN_INLINE unsigned subtract_pairs(unsigned x, unsigned y) {
  asm("sub.f16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
  return x;
}

TN_INLINE unsigned multiply_pairs(unsigned x, unsigned y) {
  asm("mul.f16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
  return x;
}

TN_INLINE unsigned multiply_add_pairs(unsigned x, unsigned y, unsigned z) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(x) : "r"(y), "r"(z));
  return x;
}

TN_INLINE constexpr unsigned twice(unsigned half) { return half * 0x10001u; }
TN_INLINE constexpr unsigned each_byte(unsigned byte) { return byte * 0x01010101u; }

TN_INLINE unsigned low_twice(unsigned pair) {
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {low, low}; }" : "+r"(pair));
  return pair;
}

TN_INLINE unsigned high_twice(unsigned pair) {
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {high, high}; }" : "+r"(pair));
  return pair;
}

/// (bits & mask) | rest, in one instruction.
TN_INLINE unsigned insert(unsigned bits, unsigned mask, unsigned rest) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "r"(mask), "r"(rest));
  return bits;
}

/// Four of a table's eight bytes, by the nibbles of `selectors ^ flip`. Unlike __byte_perm, it
/// heeds their top bits.
TN_INLINE unsigned permute(unsigned long long table, unsigned selectors, unsigned flip) {
  // threadIdx.y is 0. It keeps the word in a register, where a constant is moved there each time.
  asm("{ xor.b32 %0, %0, %3; prmt.b32 %0, %1, %2, %0; }"
      : "+r"(selectors)
      : "r"((unsigned)table + threadIdx.y), "r"((unsigned)(table >> 32)), "r"(flip));
  return selectors;
}

// An integer in the low bits of the f16 1024 adds itself to it; so does one 4 bits up in 64.
constexpr unsigned kHalf1024 = 0x6400;
constexpr unsigned kHalf64 = 0x5400;

/// Two of a word's four FP8 codes, as f16.
template <class Code>
TN_INLINE unsigned widen_pair(unsigned word, int number) {
  // An E5M2 is the top byte of an f16.
  const unsigned tops = __byte_perm(word, 0, number == 0 ? 0x1404 : 0x3424);
  if constexpr (kSame<Code, E5M2>) {
    return tops;
  }
#if TN_TIER >= 90
  unsigned widened;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(widened) : "h"((unsigned short)(word >> (number * 16))));
  return widened;
#else
  // Under one more exponent bit an E4M3 is 256 times too small. Only NaN carries into that bit.
  const unsigned moved = tops >> 1 & twice(0x3f80);
  const unsigned carried = (moved + twice(0x0080)) & twice(0x4000);
  return multiply_pairs(insert(tops, twice(0x8000), moved | carried), twice(0x5c00));
#endif
}

/// A lane's part of one step of a unit. `table` is the format's codebook, in any memory.
template <class Format>
class Unpacker {
  using Layout = PackedLayout<Format>;

 public:
  static constexpr bool kIntegers = kSame<typename Format::Code, I8>;
  static constexpr bool kRaisesOddPairs = !Layout::kInOrder;
  static constexpr bool kNegates = Format::kSignBits > 1;
  /// What `codes` are too large by.
  static constexpr int kZero = kNegates ? 0 : Layout::kInOrder ? 128 : Format::kCodeZero;

  __device__ __forceinline__ Unpacker(Bytes unit, int step, int lane, const int* table)
      : unit_(unit), step_(step), lane_(lane), table_(table) {}

  /// Integer codes as the bits of f16, which makes them 2^24 times too small. With kRaisesOddPairs,
  /// every second pair is 16 times larger than that.
  __device__ __forceinline__ unsigned codes(int pair) const {
    return signed_pair(bits(pair, 0), pair);
  }

  /// The slope that takes code - kZero to what `halves` gives, and what is added to that.
  __device__ __forceinline__ unsigned line(unsigned row_word) const {
    const int number = Layout::factor_number(step_, lane_);
    const unsigned stored =
        Layout::kFactorBits == 32   ? field<unsigned>(unit_ + Layout::kFactors, number)
        : Layout::kFactorBits == 16 ? field<unsigned short>(unit_ + Layout::kFactors, number)
                                    : unit_[Layout::kFactors + number];
    if constexpr (!Format::kHalfFactor) {
      return Layout::kFactorBits == 0
                 ? F16::narrow(1)
                 : F16::narrow(Format::widen_factor(stored) * tn_from_bits(row_word));
    } else if constexpr (Format::kScaleBits == 0) {
      return multiply_pairs(stored, row_word);
    } else {
      constexpr int kZero = Format::kScaleZero > 0 ? Format::kScaleZero : 0;
      const unsigned scales = scale_bytes(0, Format::kScaleBits) * Format::kScaleStep +
                              each_byte(kZero - Format::kScaleZero);
      const unsigned both =
          Format::kMinimumBits == 0
              ? __byte_perm(scales, kHalf1024, 0x5050 + step_ * 0x0101)
              : insert(__byte_perm(scales, scale_bytes(Format::kScaleBits, Format::kMinimumBits),
                                   0x0400 + step_ * 0x0101),
                       twice(0xff), twice(kHalf1024));
      return multiply_pairs(subtract_pairs(both, twice(kHalf1024 + kZero)),
                            multiply_pairs(stored, row_word));
    }
  }

  /// The values, divided by their row's factor.
  __device__ __forceinline__ void halves(unsigned row_word, unsigned (&pairs)[8]) const {
    const unsigned terms = line(row_word);
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      const bool raised = kRaisesOddPairs && j % 2 == 1;
      const unsigned base = raised ? kHalf64 : kHalf1024;
      const unsigned levels =
          kIntegers ? signed_pair(
                          subtract_pairs(bits(j, base), twice(base + kZero * (raised ? 16 : 1))), j)
                    : widen_pair<typename Format::Code>(bytes(j / 2), j % 2);
      pairs[j] = Layout::kHasOffset
                     ? multiply_add_pairs(levels, low_twice(terms), high_twice(terms))
                 : Layout::kFactorBits > 0 ? multiply_pairs(levels, low_twice(terms))
                                           : levels;
    }
  }

 private:
  /// So many bits of the scales of all four steps, a byte for each.
  __device__ __forceinline__ unsigned scale_bytes(int first, int count) const {
    const auto plane = [&](int start, int width) {
      const int bit = Layout::scale_bit(width, 0, lane_);
      return field<unsigned>(unit_ + start, bit / 32) >> bit % 32;
    };
    const int own = min(Layout::kLowScale - first, count);
    const unsigned low =
        plane(Layout::kLowScales, Layout::kLowScale) >> first & each_byte(low_bits(own));
    return own == count ? low
                        : insert(plane(Layout::kHighScales, Layout::kHighScale) << own,
                                 each_byte(low_bits(count) - low_bits(own)), low);
  }

  /// The word of a plane that has a pair, with the even pair of those two at bit `to`.
  template <int kWidth>
  __device__ __forceinline__ unsigned plane_word(int start, int pair, int to) const {
    const int slot = Layout::slot(kWidth, step_, lane_);
    const unsigned word = kWidth == 4   ? field<Run<unsigned, 2>>(unit_ + start, slot).at[pair / 4]
                          : kWidth == 2 ? field<unsigned>(unit_ + start, slot)
                                        : field<unsigned>(unit_ + start, slot / 2) >> slot % 2 * 8;
    const int from = Layout::pair_bit(kWidth, pair & ~1) % 16;
    return from >= to ? word >> (from - to) : word << (to - from);
  }

  __device__ __forceinline__ unsigned record(int number) const {
    const int start = lane_ * Layout::kRecordBits;  // in bytes, as a lane has eight records
    const auto word = [&](int i) {
      return __funnelshift_r(field<unsigned>(unit_, start / 4 + i),
                             field<unsigned>(unit_, start / 4 + i + 1), start % 4 * 8);
    };
    const int bit = (step_ * 2 + number) * Layout::kRecordBits;
    return bit % 32 + Layout::kRecordBits <= 32
               ? word(bit / 32) >> bit % 32
               : __funnelshift_r(word(bit / 32), word(bit / 32 + 1), bit);
  }

  __device__ __forceinline__ unsigned record_signs(int number) const {
    return Layout::kGroupSign
               ? scale_bytes(Format::kScaleBits, 1) >> 8 * step_ & 1
               : record(number) >> Layout::kRecordCodes & low_bits(Format::kSignBits);
  }

  /// Four codes that are in order, a byte each.
  __device__ __forceinline__ unsigned bytes(int quad) const {
    if constexpr (Layout::kCodebook) {
      const unsigned code =
          record(quad / 2) >> (Format::kCodeSpan == 4 ? quad % 2 * Format::kCodeBits : 0) &
          low_bits(Format::kCodeBits);
      const unsigned levels = field<Run<unsigned, Format::kCodeSpan / 4>>((Bytes)table_, code)
                                  .at[quad % (Format::kCodeSpan / 4)];
      return kNegates
                 ? levels
                 : (levels ^ each_byte(128)) + each_byte(1) - record_signs(quad / 2) * each_byte(2);
    } else if constexpr (Format::kLowLevels != 0) {
      // Each half of the levels has one sign, and is a table of eight magnitudes. A code with its
      // top bit set picks the sign of a byte, which is 0, so the other table is the one that
      // counts.
      const unsigned word = field<Run<unsigned, 2>>(unit_, step_ * 32 + lane_).at[quad / 2];
      const auto among = [&](unsigned long long levels, unsigned flip) {
        constexpr unsigned long long kTops = 0x8080808080808080;
        const bool negative = (levels & kTops) != 0;
        const auto magnitudes = negative ? (kTops - (levels & ~kTops)) & ~kTops : levels;
        const unsigned picked = permute(magnitudes, word >> quad % 2 * 16, flip);
        return negative ? -picked : picked;
      };
      return each_byte(128) + among(Format::kLowLevels, 0) + among(Format::kHighLevels, 0x8888);
    } else {
      return field<Run<unsigned, 4>>(unit_, step_ * 32 + lane_).at[quad];
    }
  }

  /// A pair of codes in the low bits of the f16 `base`.
  __device__ __forceinline__ unsigned bits(int pair, unsigned base) const {
    if constexpr (Layout::kInOrder) {
      return __byte_perm(bytes(pair / 2), base, pair % 2 == 0 ? 0x5150 : 0x5352);
    } else {
      constexpr int kLow = Layout::kLowCode;
      constexpr int kHigh = Layout::kHighCode;
      constexpr int kLift = Format::kCodeStep / 2;
      const int up = kLift + pair % 2 * 4;
      const unsigned high = kHigh == 0
                                ? twice(base)
                                : insert(plane_word<kHigh>(Layout::kHighCodes, pair, kLift + kLow),
                                         twice(low_bits(kHigh) << (kLow + up)), twice(base));
      return insert(plane_word<kLow>(0, pair, kLift), twice(low_bits(kLow) << up), high);
    }
  }

  __device__ __forceinline__ unsigned signed_pair(unsigned magnitudes, int pair) const {
    if constexpr (kNegates) {
      // The product has one sign at the top of each half.
      const unsigned spread =
          Layout::eight_signs(record_signs(pair / 4)) * (0x40008000u >> pair % 4 * 2);
      return magnitudes ^ (spread & twice(0x8000));
    }
    return magnitudes;
  }

  Bytes unit_;
  int step_;
  int lane_;
  const int* table_;
};
