// Quantization schemes with their decoders, and quantizing on the host.
#pragma once

#include <optional>

#include "tenon/abi/scheme.h"
#include "tenon/sdk/expression.hpp"
#include "tenon/sdk/formats/format.hpp"

namespace tenon::sdk {

/// TenonScheme, as a value.
struct Scheme {
  TenonFormat format = 0;
  TenonType value_type = TENON_TYPE_NONE;
  bool symmetric = false;
  TenonType scale_type = TENON_TYPE_NONE;
  TenonType tensor_scale_type = TENON_TYPE_NONE;
  int64_t block = 0;
  int64_t block_bytes = 0;
  Expression decoder{};

  static Scheme gguf(TenonFormat format);
  /// With no `scale_type`, `block` need only fill whole bytes.
  static Scheme scaled(TenonType value_type, bool symmetric, int64_t block, TenonType scale_type,
                       TenonType tensor_scale_type = TENON_TYPE_NONE);
  static Scheme from_abi(const TenonScheme* scheme);

  std::string name() const;
  /// The layout of rows of at most `length` values, unless only the decoder can read them. A SCALED
  /// block's scales count as its last bytes. A scale for a whole row or tensor is left out.
  std::optional<Format> description(int64_t length) const;
  bool writable() const {
    return format == TENON_FORMAT_SCALED || format == TENON_FORMAT_Q8_0 ||
           format == TENON_FORMAT_Q4_0;
  }
  bool operator==(const Scheme&) const = default;
};

/// The format's values, times the scales that the scheme has.
Expression decoder_of(const Format& format, const Scheme& scheme);
/// Like a decoder, but it gives the value's entry of each of `Format::fields`, as its stored
/// bits ^ flip.
Expression fields_of(const Format& format);
/// The levels of a codebook's entries as signed bytes, four to a word. It is the decoder's table.
std::vector<int32_t> table_of(const Format& format);

/// The three parts of a quantized tensor in host memory.
template <class Byte>
struct QuantizedParts {
  Byte* data = nullptr;
  Byte* scales = nullptr;
  Byte* tensor_scale = nullptr;
};

/// One of an array of scales, or 1 if their type is NONE.
inline float scale_at(TenonType type, const std::byte* scales, int64_t number) {
  return type == TENON_TYPE_NONE ? 1
                                 : load_element(type, scales + number * type_bytes(type)).real();
}

/// Decodes the values at offsets `first`, `first + 1` and so on by running the scheme's decoder.
/// `registers` has a place for each of its instructions.
void dequantize(const Scheme& scheme, QuantizedParts<const std::byte> source, int64_t first,
                std::span<float> target, std::span<Scalar> registers);

/// The finite value of greatest magnitude: step 1 of the rule in abi/scheme.h.
float peak_of(std::span<const float> values);
/// Stores the tensor scale that goes with a tensor's peak.
void write_tensor_scale(const Scheme& scheme, float peak, std::byte* target);

/// The codes and the scale of a writable scheme, in the terms of that rule, whatever its layout.
struct QuantizeRule {
  TenonType value_type;
  bool full_range;
  TenonType scale_type;

  static QuantizeRule of(const Scheme& scheme);
};

/// The largest code or scale of a type.
inline float largest_value(TenonType type) { return type_info(type).largest; }

}  // namespace tenon::sdk
