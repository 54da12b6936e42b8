// What Resize and GridSample share.
#pragma once

#include "onnx/call.hpp"

namespace tenon::models::onnx {

constexpr int64_t kMostLength = int64_t{1} << 24;  // so that f32 holds each coordinate

/// The two pieces of Keys' cubic filter, at distances up to 1 and from 1 to 2.
inline Term cubic_near(const Term& d, double a) { return ((a + 2) * d - (a + 3)) * d * d + 1; }
inline Term cubic_far(const Term& d, double a) { return (((d - 5) * d + 8) * d - 4) * a; }

/// Floats keep their value. Integers are rounded, and saturate.
inline Term in_type(const Term& y, TenonType type) {
  const auto [least, most] = range_of(type);
  return cast(is_float(type) ? y : minimum(maximum(map("round", {y}), least), most), type);
}

}  // namespace tenon::models::onnx
