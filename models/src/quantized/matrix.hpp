// A quantized matrix as a folder's files hold it, whichever method made it.
#pragma once

#include <optional>

#include "quantized/packed_codes.hpp"
#include "quantized/scales.hpp"

namespace tenon::models {

/// It is [outputs, inputs], and each value is (code - zero point) * scale * factor. A *group* is
/// the columns that share a scale and a zero point.
struct QuantizedMatrix {
  int64_t rows = 0;
  int64_t columns = 0;
  /// F8_E4M3, F8_E5M2 or F4_E2M1; or NONE for integers.
  TenonType float_type = TENON_TYPE_NONE;
  PackedCodes codes;
  int64_t group = 0;
  int64_t rows_per_scale = 1;
  Scales scales;
  /// One for each scale. Without them, the middle code of the integers stands for 0.
  std::optional<PackedCodes> zero_points;
  float factor = 1;
  /// The columns, sorted by group. It is empty if they are so already.
  std::vector<int32_t> order;
  /// As in TenonConstant, for all of its tensors and settings. It may be empty.
  std::string key;
  uint64_t file_bytes = 0;

  bool has_integers() const { return float_type == TENON_TYPE_NONE; }
  int64_t groups() const { return (columns + group - 1) / group; }
  /// The rows of the scales.
  int64_t bands() const { return (rows + rows_per_scale - 1) / rows_per_scale; }
  int middle_code() const { return has_integers() ? 1 << (codes.bits() - 1) : 0; }

  /// It includes the factor.
  float scale(int64_t row, int64_t group_number) const {
    return scales.at(row / rows_per_scale, group_number) * factor;
  }
  int zero_point(int64_t row, int64_t group_number) const {
    if (!zero_points) {
      return middle_code();
    }
    // Zero points may be wider than the codes. Each kind is stored plus its own middle.
    const int surplus = (1 << (zero_points->bits() - 1)) - middle_code();
    return zero_points->at(row / rows_per_scale, group_number) - surplus;
  }
  /// Whether each is one of the codes.
  bool has_valid_zero_points() const;

  /// The neighbouring columns that `peaks` gives one bound for.
  int64_t peak_span() const { return order.empty() ? group : columns; }
  /// Bounds on the magnitudes in a row.
  void peaks(int64_t row, std::vector<float>& bounds) const;
};

}  // namespace tenon::models
