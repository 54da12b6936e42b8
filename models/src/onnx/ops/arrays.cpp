#include "onnx/ops/arrays.hpp"

#include <numeric>

#include "onnx/term.hpp"

namespace tenon::models::onnx {
namespace {

/// Of all axes from this one on.
int64_t bytes_from(const Stored& array, int axis) {
  return count_of(std::span(array.shape).subspan(axis)) * array.element.bits / 8;
}

}  // namespace

Stored picked(const Stored& array, int axis, std::span<const int64_t> places) {
  Shape shape = array.shape;
  shape[axis] = std::ssize(places);
  const int64_t row = bytes_from(array, axis + 1);
  std::vector<std::byte> bytes;
  for (int64_t outer = 0; outer < count_of(std::span(shape).first(axis)); ++outer) {
    for (const int64_t place : places) {
      const auto source = array.bytes.subspan((outer * array.shape[axis] + place) * row, row);
      bytes.insert(bytes.end(), source.begin(), source.end());
    }
  }
  return Stored::of(array.element.type, std::move(shape), std::move(bytes));
}

Stored sliced(const Stored& array, int axis, int64_t start, int64_t count) {
  Shape places(count);
  std::iota(places.begin(), places.end(), start);
  return picked(array, axis, places);
}

Stored with_axis(Stored array, int64_t axis) {
  array.shape.insert(
      array.shape.begin() + axis_within(axis, static_cast<int>(array.shape.size()) + 1), 1);
  return array;
}

Stored without_axis(Stored array, int axis) {
  array.shape.erase(array.shape.begin() + axis);
  return array;
}

Stored concatenated(std::span<const Stored> parts, int64_t given_axis) {
  require(!parts.empty(), "it must have at least one tensor to join");
  const int axis = axis_within(given_axis, static_cast<int>(parts[0].shape.size()));
  Shape shape = parts[0].shape;
  int64_t total = 0;
  for (const Stored& part : parts) {
    require(part.shape.size() == shape.size(), "the tensors that it joins differ in rank");
    total += shape[axis] = part.shape[axis];
    require(part.shape == shape && part.element.type == parts[0].element.type,
            "the tensors that it joins may differ only in their sizes along axis ", axis);
  }
  shape[axis] = total;
  std::vector<std::byte> bytes;
  for (int64_t outer = 0; outer < count_of(std::span(shape).first(axis)); ++outer) {
    for (const Stored& part : parts) {
      const auto source =
          part.bytes.subspan(outer * bytes_from(part, axis), bytes_from(part, axis));
      bytes.insert(bytes.end(), source.begin(), source.end());
    }
  }
  return Stored::of(parts[0].element.type, std::move(shape), std::move(bytes));
}

std::vector<float> floats_of(const Stored& array) {
  std::vector<float> values(count_of(array.shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = static_cast<float>(array.at(i));
  }
  return values;
}

}  // namespace tenon::models::onnx
