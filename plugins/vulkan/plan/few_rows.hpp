// The schedule of kernels/matmul_few.comp, which serves both matmuls and indexed matmuls.
#pragma once

#include "plan/weights.hpp"

namespace tenon::vulkan {

struct FewRows {
  /// Whether tiles of so many rows and jobs make at least so many workgroups.
  using Fills = std::function<bool(int64_t rows, int64_t jobs, double workgroups)>;

  static FewRows usual(const Target& target, const Weights& weights, int64_t depth, int64_t rows,
                       bool bytes, const Fills& fills);

  int64_t tile_jobs() const { return invocations / lanes * jobs; }
  /// Defines the kernel's constants, and returns the bytes of its shared memory. Declines a
  /// schedule that does not fit.
  int64_t define(Source& source, const Weights& weights, int64_t depth) const;

  int64_t invocations;
  int64_t lanes;
  int64_t jobs;
  int64_t pieces;
  int64_t rows;
  bool bytes;
};

}  // namespace tenon::vulkan
