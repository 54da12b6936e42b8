// The packed layout of weights. It is the same for every tier.
//
// Each kPanel rows of a matrix form a panel, and advance through their depth in steps. A step of a
// panel holds unit 0 of each row, then unit 1 of each row, and so on; a unit is a float element,
// two I8, or four bytes of codes. So one load gives each lane the next unit of a row of its own.
//
// The units of all panels come first. The extras of all panels follow, interleaved the same way:
// the bytes of a GGUF block that fill no unit, or the block scales of a scaled scheme. A tensor
// scale comes last, as an F32. Missing rows and codes are zeros.
#pragma once

#include <optional>

#include "kernels/tier.hpp"
#include "ops/range.hpp"
#include "tenon/sdk/request.hpp"

namespace tenon::cpu {

/// What the layout takes from a tensor's type or scheme.
struct PanelFormat {
  const sdk::Scheme* scheme = nullptr;
  TenonType element = TENON_TYPE_NONE;     // the units' type, unless they are codes
  const FormatKernels* kernels = nullptr;  // if they are codes
  int64_t step = 1;                        // values
  int64_t step_bytes = 0;                  // of a step of a plain row
  int64_t unit_bytes = 4;
  int64_t extra_bytes = 0;   // for each block of a row
  int64_t extras_start = 0;  // in a GGUF block

  /// Empty if rows of at most `depth` values cannot be packed.
  static std::optional<PanelFormat> of(const Tier& tier, const sdk::Value& value, int64_t depth);

  bool scaled() const { return scheme != nullptr && scheme->format == TENON_FORMAT_SCALED; }
};

class PanelLayout {
 public:
  static constexpr uint64_t kId = 1;
  /// For a convolution's weights, whose last two axes make a row.
  static constexpr uint64_t kFiltersId = 2;

  /// No size is 0.
  PanelLayout(const PanelFormat& format, int64_t matrices, int64_t rows, int64_t depth);
  /// Empty unless the value is dense, has constant sizes and can be packed.
  static std::optional<PanelLayout> of_constant(const Tier& tier, const sdk::Value& value,
                                                uint64_t id);

  const PanelFormat& format() const { return format_; }
  int64_t depth() const { return depth_; }
  /// The depth, rounded up to whole steps.
  int64_t padded_depth() const { return steps_ * format_.step; }
  /// The values of a row that share their extras.
  int64_t block() const { return block_; }
  /// What the units of one panel take for some depth, which is a whole number of steps.
  int64_t unit_bytes(int64_t depth) const {
    return depth / format_.step * units_in_step_ * format_.unit_bytes * kPanel;
  }
  int64_t bytes() const {
    return extras_offset(panel_count()) + (has_tensor_scale() ? int64_t{sizeof(float)} : 0);
  }
  int64_t plain_bytes() const;

  /// Rows and panels are numbered through all the matrices.
  int64_t panel_count() const { return matrices_ * panels_; }
  int64_t panel_of(int64_t row) const { return row / rows_ * panels_ + row % rows_ / kPanel; }
  int64_t first_row(int64_t panel) const {
    return panel / panels_ * rows_ + panel % panels_ * kPanel;
  }
  PackedPanel panel(const std::byte* packed, int64_t number) const;

  /// Writes a panel from plain rows, the first of which is at the element offset `offset`.
  void pack(sdk::QuantizedParts<const std::byte> source, int64_t offset, int64_t row_stride,
            int64_t panel, std::byte* packed) const;
  void pack_tensor_scale(const std::byte* source, std::byte* packed) const;

  /// Gives steps of a row as they are in a plain tensor.
  void restore(const std::byte* packed, int64_t row, Range steps, std::byte* target) const;
  /// Each is 1 where the scheme has none.
  float block_scale(const std::byte* packed, int64_t row, int64_t block) const;
  float tensor_scale(const std::byte* packed) const;

 private:
  bool has_tensor_scale() const {
    return format_.scaled() && format_.scheme->tensor_scale_type != TENON_TYPE_NONE;
  }
  int64_t units_offset(int64_t panel) const {
    return panel * steps_ * units_in_step_ * format_.unit_bytes * kPanel;
  }
  int64_t extras_offset(int64_t panel) const {
    return units_offset(panel_count()) + panel * blocks_ * format_.extra_bytes * kPanel;
  }
  void pack_row(const std::byte* source, const std::byte* scales, std::byte* units,
                std::byte* extras) const;

  PanelFormat format_;
  int64_t matrices_;
  int64_t rows_;
  int64_t depth_;
  int64_t panels_;  // in each matrix
  int64_t steps_;
  int64_t block_;
  int64_t units_in_step_;
  int64_t blocks_;  // in each row
};

}  // namespace tenon::cpu
