#include "quantized/matrix.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::models {
namespace {

int largest_level(const QuantizedMatrix& matrix) {
  switch (matrix.float_type) {
    case TENON_TYPE_F8_E4M3:
      return 448;
    case TENON_TYPE_F8_E5M2:
      return 57344;
    case TENON_TYPE_F4_E2M1:
      return 6;
    default:
      return matrix.zero_points ? 2 * matrix.middle_code() - 1 : matrix.middle_code();
  }
}

}  // namespace

bool QuantizedMatrix::has_valid_zero_points() const {
  for (int64_t row = 0; row < rows; row += rows_per_scale) {
    for (int64_t i = 0; i < groups(); ++i) {
      if (const int zero = zero_point(row, i); zero < 0 || zero >= 2 * middle_code()) {
        return false;
      }
    }
  }
  return true;
}

void QuantizedMatrix::peaks(int64_t row, std::vector<float>& bounds) const {
  const auto level = static_cast<float>(largest_level(*this));
  bounds.resize(groups());
  for (int64_t i = 0; i < std::ssize(bounds); ++i) {
    bounds[i] = level * std::abs(scale(row, i));
  }
  if (!order.empty()) {
    bounds = {std::ranges::max(bounds)};
  }
}

}  // namespace tenon::models
