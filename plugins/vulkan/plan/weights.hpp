// How a matmul kernel reads its weights: by formats.glsl, or else through the SDK's decoders.
#pragma once

#include "plan/target.hpp"
#include "tenon/sdk/gpu/weights.hpp"

namespace tenon::vulkan {

/// The weights of one form. If any of them needs its decoder, all are read that way.
class Weights {
 public:
  Weights(const gpu::Plan& plan, const gpu::Product& product);

  /// Defines the names of formats.glsl, and `WeightRow weight_row(projection, side, batch, job)`.
  void define(gpu::Source& source, const gpu::Product& product) const;
  /// Statements that call `accumulate(reader, first_side, last_side)` for `projection`.
  std::string each_reader(const gpu::Product& product) const;
  /// Statements that call `accumulate(left, column, first, last)` for a tile whose first column has
  /// `reader`, or `accumulate_with` where that must be the reader of all its columns.
  std::string tile_reader(const gpu::Product& product) const;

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
