// Cutting and joining arrays on the host.
#pragma once

#include "onnx/stored.hpp"

namespace tenon::models::onnx {

/// The places of an axis that a list names.
Stored picked(const Stored& array, int axis, std::span<const int64_t> places);
Stored sliced(const Stored& array, int axis, int64_t start, int64_t count);
/// With a new axis of one element, or without one.
Stored with_axis(Stored array, int64_t axis);
Stored without_axis(Stored array, int axis);
Stored concatenated(std::span<const Stored> parts, int64_t axis);
std::vector<float> floats_of(const Stored& array);

}  // namespace tenon::models::onnx
