// How a matmul kernel reads its weights: by formats.glsl, or else through the SDK's decoders.
#pragma once

#include "plan/target.hpp"
#include "tenon/sdk/gpu/weights.hpp"

namespace tenon::vulkan {

/// The weights of one form. If any of them needs its decoder, all are read that way.
class Weights {
 public:
  Weights(const gpu::Plan& plan, const gpu::Product& product)
      : Weights(plan, product.all_weights()) {}
  Weights(const gpu::Plan& plan, const std::vector<int32_t>& values);

  /// Defines the names of formats.glsl, and `WeightRow weight_row(projection, side, batch, job)`.
  void define(gpu::Source& source, const gpu::Product& product) const;
  /// The same without `weight_row`, for weights that are not `decoded`.
  void define_readers(gpu::Source& source) const;
  /// Statements that return the WeightRow at these coordinates.
  std::string row(gpu::Source& source, int32_t value, const gpu::Coordinates& at) const;
  /// Statements that call `accumulate(reader, first_side, last_side)` for `projection`.
  std::string each_reader(const gpu::Product& product) const;
  /// The form's projections, in products that each need as few readers as can be.
  std::vector<gpu::Product> by_reader(const gpu::Plan& plan, const gpu::Product& product) const;

  bool decoded() const { return readers_.empty(); }
  /// Whether all codes are small integers.
  bool bytes() const;
  /// The most values that a piece holds.
  int64_t piece_values() const;

 private:
  std::vector<gpu::WeightReader> readers_;
  std::map<int32_t, int> numbers_;  // of each value's reader
};

}  // namespace tenon::vulkan
