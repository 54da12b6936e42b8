// Quantized values. docs/quantization.md describes the schemes.
#pragma once

#include "tenon/ops.hpp"

namespace tenon {

/// TenonScheme, without what Tenon works out.
struct Scheme : TenonScheme {
  static Scheme gguf(TenonFormat format) {
    Scheme scheme{};
    scheme.size = sizeof(TenonScheme);
    scheme.format = format;
    return scheme;
  }
  /// A `block` of 0 is a whole row. With no `scale_type`, there is one scale for the tensor.
  static Scheme scaled(TenonType value_type, int64_t block, TenonType scale_type,
                       TenonType tensor_scale_type = TENON_TYPE_NONE, bool symmetric = true) {
    return {{sizeof(TenonScheme), TENON_FORMAT_SCALED, value_type, symmetric ? 1U : 0U, scale_type,
             tensor_scale_type, block, 0, nullptr}};
  }
  static Scheme nvfp4() {
    return scaled(TENON_TYPE_F4_E2M1, 16, TENON_TYPE_F8_E4M3, TENON_TYPE_F32);
  }
};

namespace detail {

inline std::vector<Argument> arguments_of(const Scheme& scheme) {
  return {{"format", {scheme.format}},         {"value_type", {scheme.value_type}},
          {"symmetric", {scheme.symmetric}},   {"block", {scheme.block}},
          {"scale_type", {scheme.scale_type}}, {"tensor_scale_type", {scheme.tensor_scale_type}}};
}

}  // namespace detail

/// Along the last axis.
inline Value quantize(const Value& x, const Scheme& scheme) {
  return x.owner().apply("quantize", {&x, 1}, detail::arguments_of(scheme));
}
inline Value dequantize(const Value& x, TenonType type = TENON_TYPE_F32) { return cast(x, type); }

/// The parts of a quantized value, as plain values that share its memory.
inline Value values_of(const Value& x) { return detail::op("values_of", {x}); }
inline Value scales_of(const Value& x) { return detail::op("scales_of", {x}); }
inline Value tensor_scale_of(const Value& x) { return detail::op("tensor_scale_of", {x}); }

/// The quantized value that has these parts, and rows of `length` values.
inline Value quantized(const Scheme& scheme, int64_t length, const Value& values,
                       const Value& scales = {}, const Value& tensor_scale = {}) {
  std::vector<Argument> arguments = detail::arguments_of(scheme);
  arguments.push_back({"length", {length}});
  return values.owner().apply("quantized", std::array{values, scales, tensor_scale}, arguments);
}

}  // namespace tenon
