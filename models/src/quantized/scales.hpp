// The scales of a quantized matrix, each of which covers a rectangle of it.
#pragma once

#include "files/weights.hpp"

namespace tenon::models {

struct Scales {
  Weight tensor;  // its `type` is F32, F16, BF16, F8_E4M3 or E8M0
  /// The tensor's first axis counts the matrix's columns.
  bool transposed = false;

  int64_t element_bytes() const;
  /// The bytes of one scale.
  const char* stored(int64_t row, int64_t column) const;
  float at(int64_t row, int64_t column) const;
  bool are_finite() const;
};

}  // namespace tenon::models
