// How a matmul kernel reads its weights: by formats.glsl, or else through the SDK's decoders.
#pragma once

#include "plan/target.hpp"

namespace tenon::vulkan {

enum class Format : uint8_t {
  Decoded,
  F32,
  F16,
  BF16,
  E4M3,
  E5M2,
  I8,
  Q8_0,
  Q4_0,
  Q4_K,
  Q6_K,
  NVFP4
};

Format format_of(const Request& request, const Value& value);

/// The weights of one form. If any of them needs its decoder, all are read that way.
class Weights {
 public:
  Weights(const gpu::Plan& plan, const gpu::Product& product);

  /// Defines the names of formats.glsl, and `Row weight_row(projection, side, batch, job)`.
  void define(gpu::Source& source, const gpu::Product& product) const;
  /// Statements that call `accumulate(format, first_side, last_side)` for `projection`.
  std::string each_format(const gpu::Product& product) const;

  bool decoded() const { return formats_.begin()->second == Format::Decoded; }
  /// Whether all codes are small integers.
  bool bytes() const;
  /// The most values that a piece holds.
  int64_t piece_values() const;

 private:
  std::map<int32_t, Format> formats_;
};

}  // namespace tenon::vulkan
