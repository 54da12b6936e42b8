// How a quantization format decodes in a packed panel, where each lane follows one weight row.
#pragma once

#include "kernels/byte_dot.hpp"
#include "kernels/widen.hpp"
#include "tenon/sdk/formats/format.hpp"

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

/// Some lanes of one step of a panel: a GGUF block, or 32 values of a scaled scheme. It gives the
/// codes of each group of values as bytes, four to a word, with a scale and an offset.
template <const sdk::Format& kFormat, int kLongestGroup = kByteGroup>
class Step {
  /// Small levels are raised until none is negative, since such codes multiply faster.
  static constexpr bool kSigned = kFormat.top() > 63;
  static constexpr int kRaise = kFormat.has_levels() && !kSigned ? kFormat.top() : 0;

 public:
  static constexpr int kValues = kFormat.block;
  static constexpr int kGroup =
      std::min({kLongestGroup, kFormat.scales ? kFormat.scales.span : kValues,
                kFormat.factor ? kFormat.factor.span : kValues});
  static constexpr int kWords = kFormat.bytes / 4;
  static constexpr int kExtraBytes = kFormat.bytes % 4;
  static constexpr int kZero = kFormat.offset ? kHasMinimum
                               : kSigned      ? 0
                                              : kRaise + kFormat.codes.zero;
  static constexpr int kLargest = kSigned ? kSignedCodes
                                  : kRaise > 0
                                      ? 2 * kRaise
                                      : ((1 << kFormat.codes.bits()) - 1) * kFormat.codes.step;
  /// Whether the scales of a TENON_FORMAT_SCALED scheme apply on top.
  static constexpr bool kScaled = kFormat.id == TENON_FORMAT_SCALED;

  HWY_INLINE Step(const int32_t* words, const std::byte* extras) : words_(words), extras_(extras) {
    if constexpr (kListsCodes) {
      list_codes(std::make_index_sequence<kCodes / 2>());
    }
  }

  HWY_INLINE Ints codes(int group, int word) const {
    const auto value = static_cast<unsigned>(group * kGroup + word * 4);
    if constexpr (kFormat.has_codebook()) {
      return look_up(kLevels, digits(value));
    } else {
      const Ints stored = four_entries<kFormat.codes>(value);
      if constexpr (kFormat.has_levels()) {
        return look_up(kLevels, stored);
      } else {
        const Ints flipped =
            kSigned ? stored : hn::Xor(stored, splat(kFormat.codes.flip * kEachByte));
        return kFormat.codes.step == 2 ? flipped + flipped : flipped;
      }
    }
  }

  HWY_INLINE Affine affine(int group) const {
    const auto value = static_cast<unsigned>(group * kGroup);
    const Floats scale =
        times<kFormat.scales>(kFormat.factor.span == kValues ? factor_ : factor(value), value);
    if constexpr (kFormat.offset.span > 0) {
      return {scale, times<kFormat.minima>(offset_, value)};
    } else {
      return centred(scale, kZero);
    }
  }

 private:
  static constexpr int32_t kEachByte = 0x01010101;
  /// The bytes that fill no word are the factor. Those of a step's words start after or before it.
  static constexpr int kFirstBit = kFormat.factor.slices[0].first == 0 ? 8 * kExtraBytes : 0;

  static constexpr int kCodes = kValues / kFormat.codes.span;
  /// Codes that are no whole bytes are first written out, for `gather_by`.
  static constexpr bool kListsCodes =
      kGathersByInserting && kFormat.has_codebook() && kFormat.codes.bits() > 8;

  /// With a codebook, a sign picks among the upper eight.
  static constexpr sdk::Levels kLevels = [] {
    sdk::Levels levels{};
    for (int i = 0; i < 16; ++i) {
      const int level = kFormat.levels[kFormat.has_codebook() ? i % 8 : i];
      const int sign = kFormat.has_codebook() && i >= 8 ? -1 : 1;
      levels[i] = static_cast<int8_t>(kRaise + (kFormat.nudges() ? level + sign : level * sign));
    }
    return levels;
  }();

  /// An entry has the digits of its first four values in the low halves of its bytes.
  static constexpr auto kCodebook = [] {
    std::array<int32_t, kFormat.entry_count()> entries{};
    for (size_t i = 0; i < entries.size() * kFormat.codes.span; ++i) {
      const auto value = static_cast<int>(i % kFormat.codes.span);
      entries[i / kFormat.codes.span] |= kFormat.digit(i / kFormat.codes.span, value)
                                         << (value % 4 * 8 + value / 4 * 4);
    }
    return entries;
  }();

  /// The word that holds a bit of the block, with that bit moved to bit `to` of the same `unit`.
  HWY_INLINE Ints moved(int64_t bit, unsigned unit, int to) const {
    const auto place = static_cast<unsigned>(bit - kFirstBit);
    const Ints word = load(words_ + place / 32 * kPanel);
    const auto from = static_cast<int>(place % unit);
    if (__builtin_constant_p(from)) {
      return from >= to ? shift_right(word, from - to) : hn::ShiftLeftSame(word, to - from);
    }
    return hn::ShiftLeftSame(shift_right(word, from), to);
  }

  /// Four neighbouring fields, each moved to bit kTo of a byte of its own.
  template <int kWidth, int kTo>
  static HWY_INLINE Ints spread(Ints fields) {
    if constexpr (kWidth == 1) {
      return bits_to_bytes(fields, 0, 1 << kTo);
    }
    const Ints own = masked(fields, (1 << 4 * kWidth) - 1);
    const Ints pairs =
        masked(hn::Or(own, hn::ShiftLeft<16 - 2 * kWidth>(own)), ((1 << 2 * kWidth) - 1) * 0x10001);
    return hn::ShiftLeft<kTo>(
        masked(hn::Or(pairs, hn::ShiftLeft<8 - kWidth>(pairs)), ((1 << kWidth) - 1) * kEachByte));
  }

  /// A field's stored bits, from slice number kSlice on. With kFour, a byte for each of the four
  /// entries around that one.
  template <sdk::Field kField, bool kFour, size_t kSlice = 0, int kTo = 0>
  HWY_INLINE Ints stored(unsigned entry) const {
    constexpr sdk::Slice kOwn = kField.slices[kSlice];
    constexpr auto kMask =
        static_cast<int32_t>((((1U << kOwn.width) - 1) << kTo) * (kFour ? kEachByte : 1));
    Ints bits;
    if constexpr (kFour && !kOwn.bytewise()) {
      bits = spread<kOwn.width, kTo>(moved(kOwn.bit(entry), 32, 0));
    } else {
      bits = masked(moved(kOwn.bit(entry), kFour ? 8 : 32, kTo), kMask);
    }
    if constexpr (kTo + kOwn.width < kField.bits()) {
      bits = hn::Or(bits, stored<kField, kFour, kSlice + 1, kTo + kOwn.width>(entry));
    }
    return bits;
  }

  template <sdk::Field kField>
  HWY_INLINE Ints four_entries(unsigned entry) const {
    return stored<kField, true>(entry & ~3U);
  }

  template <sdk::Field kField>
  HWY_INLINE Ints entry_of(unsigned value) const {
    const unsigned entry = value / kField.span;
    // Joining four entries at once lets their groups share that work.
    if constexpr (kField.slices[1].width > 0 && kField.bytewise()) {
      return masked(shift_right(four_entries<kField>(entry), static_cast<int>(entry % 4 * 8)), 255);
    } else {
      return stored<kField, false>(entry);
    }
  }

  template <sdk::Field kField>
  HWY_INLINE Floats times(Floats factor, unsigned value) const {
    if constexpr (kField.span > 0) {
      const Ints bits = hn::Xor(entry_of<kField>(value), splat(kField.flip));
      const Ints doubled = kField.step == 2 ? bits + bits : bits;
      return (kField.step < 0 ? hn::Neg(factor) : factor) * to_floats(doubled - splat(kField.zero));
    }
    return factor;
  }

  /// Codes number 2 * kPair and the next, in the halves of each lane.
  template <unsigned kPair>
  HWY_INLINE Ints pair_of_codes() const {
    const auto half = [&]<sdk::Slice kOwn, int kTo>() TENON_INLINE {
      constexpr int32_t kMask = ((1 << kOwn.width) - 1) << kTo;
      constexpr int64_t kFirst = kOwn.bit(2 * kPair);
      constexpr int64_t kSecond = kOwn.bit(2 * kPair + 1);
      if constexpr (kSecond == kFirst + 16 && (kFirst - kFirstBit) % 32 < 16) {
        return masked(moved(kFirst, 32, kTo), kMask * 0x10001);
      }
      return hn::Or(masked(moved(kFirst, 32, kTo), kMask),
                    masked(moved(kSecond, 32, kTo + 16), kMask << 16));
    };
    constexpr auto kSlices = kFormat.codes.slices;
    const Ints low = half.template operator()<kSlices[0], 0>();
    if constexpr (kSlices[1].width > 0) {
      return hn::Or(low, half.template operator()<kSlices[1], kSlices[0].width>());
    }
    return low;
  }

  template <size_t... kPairs>
  HWY_INLINE void list_codes(std::index_sequence<kPairs...> /*pairs*/) {
    (store(pair_of_codes<kPairs>(), reinterpret_cast<int32_t*>(listed_[kPairs])), ...);
    asm volatile("" : "+m"(listed_));  // else the compiler extracts each from its register
  }

  HWY_INLINE Ints codebook_entry(unsigned value) const {
    const unsigned number = value / kFormat.codes.span;
    if constexpr (kListsCodes) {
      return gather_by(kCodebook.data(), listed_[number / 2] + number % 2);
    } else if constexpr (kGathersByInserting) {
      const auto byte = static_cast<unsigned>(kFormat.codes.slices[0].bit(number) - kFirstBit) / 8;
      return gather_by(kCodebook.data(),
                       reinterpret_cast<const uint8_t*>(words_ + byte / 4 * kPanel) + byte % 4);
    } else {
      return hn::GatherIndex(kInts, kCodebook.data(), entry_of<kFormat.codes>(value));
    }
  }

  /// Four digits of a codebook's entry, each under its sign.
  HWY_INLINE Ints digits(unsigned value) const {
    const Ints entry = codebook_entry(value);
    const auto half = static_cast<int>(value % 8);
    const Ints moved_down = kFormat.codes.span == 4 ? entry : shift_right(entry, half);
    const Ints own =
        kFormat.codes.span == 4 || kLookUpMasks ? moved_down : masked(moved_down, 7 * kEachByte);
    if constexpr (kFormat.signs.bits() == 8) {
      const auto bit = static_cast<unsigned>(kFormat.signs.slices[0].bit(value / 8) - kFirstBit);
      return hn::Or(own, bits_to_bytes(load(words_ + bit / 32 * kPanel), bit % 32 + half, 8));
    }
    Ints signs = entry_of<kFormat.signs>(value);
    if constexpr (kFormat.nudges()) {
      return hn::Or(own, masked(splat(0) - signs, 8 * kEachByte));
    } else if constexpr (kFormat.signs.bits() == 7) {
      // The eighth sign is the parity of the others.
      constexpr int8_t kOdd = INT8_MIN;
      constexpr sdk::Levels kParities{0,    kOdd, kOdd, 0,    kOdd, 0,    0,    kOdd,
                                      kOdd, 0,    0,    kOdd, 0,    kOdd, kOdd, 0};
      const Ints folded = masked(hn::Xor(signs, hn::ShiftRight<4>(signs)), 15);
      signs = half == 0 ? signs : hn::Or(signs, look_up(kParities, folded));
    }
    return hn::Or(own, bits_to_bytes(signs, half, 8));
  }

  static HWY_INLINE Floats widen_half(Ints bits) {
    return widen_halves(to_halves(hn::ShiftRight<16>(hn::ShiftLeft<16>(bits))));
  }

  /// With the format's gain.
  HWY_INLINE Floats factor(unsigned value) const {
    Floats factor = splat(1.0F);
    if constexpr (kExtraBytes == 2) {
      factor = widen<TENON_TYPE_F16>(extras_);
    } else if constexpr (kExtraBytes == 1) {
      const Ints exponent = widen_integers<uint8_t>(extras_);
      factor = from_bits(hn::IfThenElse(exponent < splat(2), hn::ShiftLeft<21>(exponent + splat(1)),
                                        hn::ShiftLeft<23>(exponent - splat(1))));
    } else if constexpr (kFormat.has_gguf_bytes()) {
      // Under one more exponent bit, an E4M3 is an f16 that is 256 times too small.
      const Ints bits = entry_of<kFormat.factor>(value);
      factor =
          widen_half(hn::IfThenZeroElse(bits == splat(127), hn::ShiftLeft<7>(masked(bits, 127)))) *
          splat(256.0F);
    } else if constexpr (kFormat.factor.span > 0) {
      factor = widen_half(entry_of<kFormat.factor>(value));
    }
    return kFormat.gain == 1 ? factor : factor * splat(kFormat.gain);
  }

  HWY_INLINE Floats offset() const {
    if constexpr (kFormat.offset.span > 0) {
      return widen_half(entry_of<kFormat.offset>(0));
    }
    return splat(0.0F);
  }

  const int32_t* words_;
  const std::byte* extras_;
  Floats factor_ = factor(0);
  Floats offset_ = offset();
  alignas(64) uint16_t listed_[kListsCodes ? kCodes / 2 : 1][2 * kLanes];
};

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
