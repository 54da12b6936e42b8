// The generated parts of kernels that work on whole rows.
#pragma once

#include "plan/access.hpp"

namespace tenon::cuda {

/// Where rows come from: a value, which the MAP `before` may give, under an optional norm or
/// softmax.
struct RowSource {
  const Node* before = nullptr;
  int32_t value = kNone;
  const Node* operation = nullptr;
};

/// How threads share rows, as kernels/row.cu has it.
struct RowTiling {
  int width = 1;
  int lanes = 1;
  int held = 0;

  /// Gives each thread about `runs` runs.
  static RowTiling choose(const Plan& plan, int32_t value, int64_t runs);
  int threads() const;
};

/// Defines load_row.
void add_row_loader(Source& source, const RowSource& rows, int width);
/// Defines kOperation, `epsilon` and apply_affine.
void add_row_operation(Source& source, const RowSource& rows, int width);
/// Defines all that kernels/row.cu needs, and adds it. Returns the number of CTAs.
LaunchInteger add_row_class(Source& source, const RowSource& rows, const RowTiling& tiling);

}  // namespace tenon::cuda
