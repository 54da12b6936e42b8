// Reading a format's fields in the kernel IR: what its decoder and its fast readers share.
#pragma once

#include <functional>
#include <optional>

#include "tenon/sdk/expression.hpp"
#include "tenon/sdk/formats/format.hpp"

namespace tenon::sdk {

/// `function(index)`, for an index below `count`, a power of two. Each bit of the index must add
/// the same amount whatever the others are, as it does to the place of a field's entry.
inline Term affine(Term index, int64_t count, const std::function<int64_t(int64_t)>& function) {
  const int bits = std::countr_zero(static_cast<uint64_t>(count));
  const auto weight = [&](int bit) { return function(int64_t{1} << bit) - function(0); };
  const auto constant = [&](int64_t value) { return index.builder->integer(value); };
  std::optional<Term> sum;
  // Bits whose weights double go together.
  for (int low = 0, high = 1; low < bits; low = high++) {
    while (high < bits && weight(high) == weight(low) << (high - low)) {
      ++high;
    }
    if (weight(low) != 0) {
      Term part = low > 0 ? index >> low : index;
      part = high < bits ? part & ((1 << (high - low)) - 1) : part;
      part = weight(low) != 1 ? part * constant(weight(low)) : part;
      sum = sum ? *sum + part : part;
    }
  }
  return !sum ? constant(function(0)) : function(0) == 0 ? *sum : *sum + constant(function(0));
}

/// `width` bits of an I32, from bit `shift` up.
inline Term bits_of(Term word, Term shift, int width) {
  return width == 32 ? word : (word >> shift) & ((1 << width) - 1);
}

/// A field's stored bits, given those of each slice.
inline Term joined(const Field& field, const std::function<Term(const Slice&)>& read) {
  Term bits = read(field.slices[0]);
  for (int i = 1, place = field.slices[0].width; place < field.bits(); ++i) {
    bits = bits | read(field.slices[i]) << place;
    place += field.slices[i].width;
  }
  return bits;
}

/// What a field's stored bits stand for.
inline Term number_of(const Field& field, Term stored) {
  Term number = field.flip != 0 ? stored ^ field.flip : stored;
  number = field.step != 1 ? number * field.step : number;
  return field.zero != 0 ? number - field.zero : number;
}

/// The eight sign bits of a codebook format that stores eight, or seven.
inline Term eight_signs(const Field& signs, Term stored) {
  constexpr int kParities = 0x6996;  // of each four bits
  return signs.bits() == 8 ? stored
                           : stored | (kParities >> ((stored ^ stored >> 4) & 15) & 1) << 7;
}

}  // namespace tenon::sdk
