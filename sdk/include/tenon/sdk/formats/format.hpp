// A quantization format as data: where a block keeps each of its fields.
//
// The format's decoder, its packed layouts and every plugin's fast reader follow from this. Each
// value of a block is
//
//   gain * factor * scale * level + offset * minimum
//
// `factor` and `offset` are floats. `scale`, `minimum` and `level` are small integers, and the
// level is the one that the value's code stands for. An absent scale, minimum or factor is 1, and
// an absent offset is 0.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "tenon/abi/scheme.h"

namespace tenon::sdk {

/// `count` entries, a power of two, that lie `bits` apart.
struct Stride {
  unsigned count = 1;
  int bits = 0;
};

/// `width` neighbouring bits of each entry of a field. Entries advance by `inner`, those groups by
/// `middle`, and those by `outer` bits.
struct Slice {
  int first = 0;  // counted from the lowest bit of the block's first byte
  int width = 0;
  Stride inner{};
  Stride middle{};
  int outer = 0;

  constexpr int64_t bit(uint64_t entry) const {
    const uint64_t group = entry / inner.count;
    return first +
           static_cast<int64_t>(entry % inner.count * inner.bits +
                                group % middle.count * middle.bits + group / middle.count * outer);
  }
  /// Whether each four entries lie at the same bits of four neighbouring bytes.
  constexpr bool bytewise() const {
    return inner.count > 1 ? inner.count >= 4 && inner.bits == 8 : middle.count == 1 && outer == 8;
  }
};

/// Entries that follow each other with no gap.
constexpr Slice adjacent(int byte, int width) { return {8 * byte, width, {}, {}, width}; }

/// Runs of `run` bytes. A run holds `run` entries in its lowest bits, and the next ones above
/// those.
constexpr Slice planar(int byte, int width, int run) {
  return {8 * byte,
          width,
          {static_cast<unsigned>(run), 8},
          {8U / static_cast<unsigned>(width), width},
          8 * run};
}

/// Integers, each of which is (stored bits ^ flip) * step - zero.
struct Field {
  int span = 0;                   // the values that share an entry; 0 if the field is absent
  std::array<Slice, 4> slices{};  // the lowest bits come first
  int flip = 0;
  int step = 1;
  int zero = 0;

  constexpr explicit operator bool() const { return span > 0; }
  constexpr int bits() const {
    return slices[0].width + slices[1].width + slices[2].width + slices[3].width;
  }
  constexpr bool bytewise() const {
    return std::ranges::all_of(slices,
                               [](Slice each) { return each.width == 0 || each.bytewise(); });
  }
  /// The entry of the greatest magnitude.
  constexpr int extreme() const {
    const int last = ((1 << bits()) - 1) * step - zero;
    return span == 0 ? 1 : last * last >= zero * zero ? last : -zero;
  }
};

/// One f16 for a block of `span` values.
constexpr Field half(int byte, int span) { return {span, {adjacent(byte, 16)}}; }

/// Integers in two's complement.
constexpr Field signed_field(int span, Slice slice) {
  const int top = 1 << (slice.width - 1);
  return {.span = span, .slices = {slice}, .flip = top, .zero = top};
}

using Levels = std::array<int8_t, 16>;

constexpr Levels kTwiceE2M1{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

struct Format {
  TenonFormat id = 0;
  std::string_view name{};
  int gguf_type = 0;
  int block = 0;  // values
  int bytes = 0;
  Field codes{};
  /// What a code of 4 bits, or a codebook's digit, stands for. If all are 0, a code is its level.
  /// For a code, the first eight have one sign, and the last eight the other.
  Levels levels{};
  /// With this, a code picks an entry: a digit for each of the 4 or 8 values that share the code.
  /// An entry is 16 bits in hexadecimal, whose lowest are the first value's digit.
  std::string_view codebook{};
  /// With a codebook. Eight bits negate the levels of eight values, and so do seven bits and their
  /// parity. One bit takes 1 from each level if it is set, and else adds 1.
  Field signs{};
  Field scales{};
  Field minima{};
  Field factor{};
  Field offset{};  // f16
  /// GGUF's factors of 8 bits are all numbers. Its E8M0 is 2^(bits - 128), and its E4M3 has no
  /// sign and reads 127 as 0.
  TenonType factor_type = TENON_TYPE_F16;
  /// If it is a float type, a code is the bits of its level.
  TenonType code_type = TENON_TYPE_I8;
  float gain = 1;

  constexpr std::array<Field, 6> fields() const {
    return {codes, signs, scales, minima, factor, offset};
  }
  constexpr bool has_levels() const { return levels != Levels{}; }
  constexpr bool has_codebook() const { return !codebook.empty(); }
  constexpr bool nudges() const { return signs.bits() == 1; }
  constexpr bool has_gguf_bytes() const { return id != TENON_FORMAT_SCALED && factor.bits() == 8; }
  constexpr bool has_integers() const { return code_type == TENON_TYPE_I8; }
  constexpr size_t entry_count() const { return codebook.size() / 4; }

  constexpr int digit(size_t entry, int value) const {
    const int bit = value * 16 / codes.span;
    const char figure = codebook[4 * entry + 3 - bit / 4];
    return (figure <= '9' ? figure - '0' : figure - 'a' + 10) >> bit % 4 &
           ((1 << 16 / codes.span) - 1);
  }
  /// The greatest magnitude of an integer level.
  constexpr int top() const {
    const int extreme = codes.extreme();
    const auto [least, most] = std::ranges::minmax(levels);
    return has_levels() ? std::max<int>(-least, most) + (nudges() ? 1 : 0)
                        : std::max(extreme, -extreme);
  }
  /// Where a block's *wide part* lies, which holds its codes and can be read in aligned words. The
  /// few other bytes, its *rest*, come before it or after it.
  constexpr int wide_start() const { return codes.slices[0].first / 8 % 16; }
  constexpr int wide_bytes() const {
    return id == TENON_FORMAT_SCALED ? block * codes.bits() / 8
                                     : bytes - (wide_start() > 0 ? wide_start() : bytes % 16);
  }
  constexpr int rest_start() const { return wide_start() > 0 ? 0 : wide_bytes(); }
};

/// `block` codes of a scaled scheme, or plain floats.
constexpr Format scaled_codes(TenonType type, int bits, int block) {
  Format format{.id = TENON_FORMAT_SCALED,
                .block = block,
                .bytes = static_cast<int>(int64_t{block} * bits / 8),
                .codes = {1, {adjacent(0, bits)}}};
  if (type == TENON_TYPE_F4_E2M1) {
    format.levels = kTwiceE2M1;
    format.gain = 0.5;
  } else if (type == TENON_TYPE_I8 || bits < 8) {
    format.codes = signed_field(1, adjacent(0, bits));
  } else {
    format.code_type = type;
  }
  return format;
}

}  // namespace tenon::sdk
