// How each quantization format decodes in a packed panel, where each lane follows one weight row.
//
// A format is constructed on one step of the panel: a GGUF block, or 32 values of a scaled scheme.
// It gives the codes of each group of values as bytes, four to a word, with a scale and an offset.
#pragma once

#include "kernels/byte_dot.hpp"
#include "kernels/widen.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {

/// A weight is its code times `scale`, plus `offset`.
struct Affine {
  Floats scale;
  Floats offset;
};

/// For codes that are `zero` too large.
HWY_INLINE Affine centred(Floats scale, int zero) {
  return {scale, scale * splat(static_cast<float>(-zero))};
}

/// Stands for the zero of a format whose groups have offsets of their own.
constexpr int kHasMinimum = -1;

/// Some lanes of one step.
struct Step {
  const int32_t* words;
  const std::byte* extras;

  HWY_INLINE Ints word(int number) const { return load(words + number * kPanel); }
  /// `width` bits of each byte of a word, moved from bit `from` to bit `to`.
  HWY_INLINE Ints fields(int number, int from, int width, int to = 0) const {
    const Ints moved = from >= to ? shift_right(word(number), from - to)
                                  : hn::ShiftLeftSame(word(number), to - from);
    return masked(moved, (((1 << width) - 1) << to) * 0x01010101);
  }
  /// `width` bits of the step's words, from bit `start` up.
  HWY_INLINE Ints bits(int start, int width) const {
    return masked(shift_right(word(start >> 5), start & 31), (1 << width) - 1);
  }
  /// Word `i` of 32 codes in 16 bytes, whose low halves come first.
  HWY_INLINE Ints nibbles(int first_word, int i) const {
    return fields(first_word + i % 4, i / 4 * 4, 4);
  }
  HWY_INLINE Floats low_half(int number) const {
    return widen_halves(to_halves(hn::ShiftRight<16>(hn::ShiftLeft<16>(word(number)))));
  }
  HWY_INLINE Floats high_half(int number) const {
    return widen_halves(to_halves(hn::ShiftRight<16>(word(number))));
  }
  HWY_INLINE Floats extra_half() const { return widen<TENON_TYPE_F16>(extras); }
};

template <int kValuesInStep, int kValuesInGroup, int kWordsInStep, int kExtraBytesInStep,
          int kLargestCode, int kZeroCode>
struct Format : Step {
  static constexpr int kValues = kValuesInStep;
  static constexpr int kGroup = kValuesInGroup;
  static constexpr int kWords = kWordsInStep;
  static constexpr int kExtraBytes = kExtraBytesInStep;
  static constexpr int kLargest = kLargestCode;
  static constexpr int kZero = kZeroCode;
  /// Whether the scales of a TENON_FORMAT_SCALED scheme apply on top.
  static constexpr bool kScaled = false;
};

constexpr std::array<int8_t, 16> kNonLinear{-127, -104, -83, -65, -49, -35, -22, -10,
                                            1,    13,   25,  38,  53,  69,  89,  113};
/// Twice each E2M1 value, plus 12.
constexpr std::array<int8_t, 16> kRaisedE2M1{12, 13, 14, 15, 16, 18, 20, 24,
                                             12, 11, 10, 9,  8,  6,  4,  0};

struct Q4_0 : Format<32, 32, 4, 2, 15, 8> {
  HWY_INLINE Ints codes(int /*group*/, int i) const { return nibbles(0, i); }
  HWY_INLINE Affine affine(int /*group*/) const { return centred(extra_half(), kZero); }
};

struct Q4_1 : Format<32, 32, 5, 0, 15, kHasMinimum> {
  HWY_INLINE Ints codes(int /*group*/, int i) const { return nibbles(1, i); }
  HWY_INLINE Affine affine(int /*group*/) const { return {low_half(0), high_half(0)}; }
};

/// Codes whose fifth bits fill the word before their nibbles.
HWY_INLINE Ints five_bits(const Step& step, int high_word, int i) {
  // Four copies, 7 bits apart, bring each of four bits to bit 4 of a byte of its own.
  const Ints once = step.bits(high_word * 32 + i * 4, 4);
  const Ints twice = hn::Or(hn::ShiftLeft<4>(once), hn::ShiftLeft<11>(once));
  return hn::Or(step.nibbles(high_word + 1, i),
                masked(hn::Or(twice, hn::ShiftLeft<14>(twice)), 0x10101010));
}

struct Q5_0 : Format<32, 32, 5, 2, 31, 16> {
  HWY_INLINE Ints codes(int /*group*/, int i) const { return five_bits(*this, 0, i); }
  HWY_INLINE Affine affine(int /*group*/) const { return centred(extra_half(), kZero); }
};

struct Q5_1 : Format<32, 32, 6, 0, 31, kHasMinimum> {
  HWY_INLINE Ints codes(int /*group*/, int i) const { return five_bits(*this, 1, i); }
  HWY_INLINE Affine affine(int /*group*/) const { return {low_half(0), high_half(0)}; }
};

struct Q8_0 : Format<32, 32, 8, 2, kSignedCodes, 0> {
  HWY_INLINE Ints codes(int /*group*/, int i) const { return word(i); }
  HWY_INLINE Affine affine(int /*group*/) const { return centred(extra_half(), kZero); }
};

/// Word `i` of a group of 16 two-bit codes, in runs of 32 bytes that hold 128 values.
HWY_INLINE Ints two_bits(const Step& step, int first_word, int group, int i, int to = 0) {
  return step.fields(first_word + (group >> 3) * 8 + (group & 1) * 4 + i, group & 6, 2, to);
}

struct Q2_K : Format<256, 16, 21, 0, 3, kHasMinimum> {
  Floats scale = low_half(20);
  Floats minimum = hn::Neg(high_half(20));

  HWY_INLINE Ints codes(int group, int i) const { return two_bits(*this, 4, group, i); }
  HWY_INLINE Affine affine(int group) const {
    return {scale * to_floats(bits(group * 8, 4)), minimum * to_floats(bits(group * 8 + 4, 4))};
  }
};

struct Q3_K : Format<256, 16, 27, 2, 7, 4> {
  Floats scale = extra_half();

  HWY_INLINE Ints codes(int group, int i) const {
    return hn::Or(two_bits(*this, 8, group, i), fields((group & 1) * 4 + i, group >> 1, 1, 2));
  }
  HWY_INLINE Affine affine(int group) const {
    const Ints low = bits((96 + (group & 7)) * 8 + (group >> 3) * 4, 4);
    const Ints high = bits((104 + (group & 3)) * 8 + (group >> 2) * 2, 2);
    return centred(scale * to_floats(low + hn::ShiftLeft<4>(high) - splat(32)), kZero);
  }
};

/// Q4_K and Q5_K: eight 6-bit scales and minimums in words 1 to 3, spread here to a byte each.
template <int kWordsInStep, int kLargestCode>
struct WithMinimums : Format<256, 32, kWordsInStep, 0, kLargestCode, kHasMinimum> {
  Floats scale = this->low_half(0);
  Floats minimum = hn::Neg(this->high_half(0));
  Ints scales[2] = {this->fields(1, 0, 6), last_four(1, 0)};
  Ints minimums[2] = {this->fields(2, 0, 6), last_four(2, 4)};

  HWY_INLINE Ints last_four(int number, int shift) const {
    return hn::Or(this->fields(3, shift, 4), this->fields(number, 6, 2, 4));
  }
  HWY_INLINE Ints low_bits(int first_word, int group, int i) const {
    return this->fields(first_word + (group >> 1) * 8 + i, (group & 1) * 4, 4);
  }
  HWY_INLINE Affine affine(int group) const {
    const int shift = (group & 3) * 8;
    return {scale * to_floats(masked(shift_right(scales[group >> 2], shift), 63)),
            minimum * to_floats(masked(shift_right(minimums[group >> 2], shift), 63))};
  }
};

struct Q4_K : WithMinimums<36, 15> {
  HWY_INLINE Ints codes(int group, int i) const { return low_bits(4, group, i); }
};

struct Q5_K : WithMinimums<44, 31> {
  HWY_INLINE Ints codes(int group, int i) const {
    return hn::Or(low_bits(12, group, i), fields(4 + i, group, 1, 4));
  }
};

struct Q6_K : Format<256, 16, 52, 2, 63, 32> {
  Floats scale = extra_half();

  HWY_INLINE Ints codes(int group, int i) const {
    const Ints low = fields((group >> 3) * 16 + (group & 3) * 4 + i, group & 4, 4);
    return hn::Or(low, two_bits(*this, 32, group, i, 4));
  }
  HWY_INLINE Affine affine(int group) const {
    const Ints raised = hn::ShiftLeftSame(word(48 + (group >> 2)), 24 - (group & 3) * 8);
    return centred(scale * to_floats(hn::ShiftRight<24>(raised)), kZero);
  }
};

struct IQ4_NL : Format<32, 32, 4, 2, kSignedCodes, 0> {
  HWY_INLINE Ints codes(int /*group*/, int i) const { return look_up(kNonLinear, nibbles(0, i)); }
  HWY_INLINE Affine affine(int /*group*/) const { return centred(extra_half(), kZero); }
};

struct IQ4_XS : Format<256, 32, 34, 0, kSignedCodes, 0> {
  Floats scale = low_half(0);

  HWY_INLINE Ints codes(int group, int i) const {
    return look_up(kNonLinear, nibbles(2 + group * 4, i));
  }
  HWY_INLINE Affine affine(int group) const {
    const Ints six = bits(32 + group * 4, 4) + hn::ShiftLeft<4>(bits(16 + group * 2, 2));
    return centred(scale * to_floats(six - splat(32)), kZero);
  }
};

struct MXFP4 : Format<32, 32, 4, 1, 24, 12> {
  HWY_INLINE Ints codes(int /*group*/, int i) const { return look_up(kRaisedE2M1, nibbles(0, i)); }
  /// Half of 2^(exponent - 127), where GGUF reads 255 as a number too.
  HWY_INLINE Affine affine(int /*group*/) const {
    const Ints exponent = widen_integers<uint8_t>(extras);
    const Ints subnormal = hn::ShiftLeft<21>(exponent + splat(1));
    const Ints normal = hn::ShiftLeft<23>(exponent - splat(1));
    return centred(from_bits(hn::IfThenElse(exponent < splat(2), subnormal, normal)), kZero);
  }
};

/// The codes of a scaled scheme. Packing has put each four neighbours at one shift of a word.
template <int kBits, int kValuesInGroup, int kLargestCode, int kZeroCode>
struct Scaled : Format<32, kValuesInGroup, kBits, 0, kLargestCode, kZeroCode> {
  static constexpr bool kScaled = true;

  HWY_INLINE Ints stored(int group, int i) const {
    constexpr int kPlanes = 8 / kBits;
    const int number = group * (kValuesInGroup / 4 / kPlanes) + i / kPlanes;
    if constexpr (kBits == 8) {
      return this->word(number);
    } else {
      return this->fields(number, i % kPlanes * kBits, kBits);
    }
  }
};

template <int kValuesInGroup>
struct ScaledBytes : Scaled<8, kValuesInGroup, kSignedCodes, 0> {
  HWY_INLINE Ints codes(int group, int i) const { return this->stored(group, i); }
  HWY_INLINE Affine affine(int /*group*/) const { return centred(splat(1.0F), this->kZero); }
};

template <int kBits, int kValuesInGroup>
struct ScaledIntegers : Scaled<kBits, kValuesInGroup, (1 << kBits) - 1, 1 << (kBits - 1)> {
  HWY_INLINE Ints codes(int group, int i) const {
    return hn::Xor(this->stored(group, i), splat(this->kZero * 0x01010101));
  }
  HWY_INLINE Affine affine(int /*group*/) const { return centred(splat(1.0F), this->kZero); }
};

template <int kValuesInGroup>
struct ScaledE2M1 : Scaled<4, kValuesInGroup, 24, 12> {
  HWY_INLINE Ints codes(int group, int i) const {
    return look_up(kRaisedE2M1, this->stored(group, i));
  }
  HWY_INLINE Affine affine(int /*group*/) const { return centred(splat(0.5F), this->kZero); }
};

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
