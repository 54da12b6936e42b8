// The kernels that work on whole rows.
#pragma once

#include "plan/target.hpp"
#include "tenon/sdk/gpu/kernels.hpp"

namespace tenon::cuda {

/// How threads share rows, as kernels/row.cu has it.
struct RowTiling {
  int width = 1;
  int lanes = 1;
  int held = 0;

  /// Gives each thread about `runs` runs.
  static RowTiling choose(const Plan& plan, int32_t value, int64_t runs);
  int threads() const;
};

/// Defines all that kernels/row.cu needs, and adds it. Returns the number of CTAs.
LaunchInteger add_row_class(Source& source, const RowPass& pass, const RowTiling& tiling);

}  // namespace tenon::cuda
