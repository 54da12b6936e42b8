// ONNX's element types, and a tensor as a file or the host holds it.
#pragma once

#include "tenon/tensor.hpp"

namespace tenon::models::onnx {

struct ElementType {
  std::string_view name;
  /// NONE if Tenon has no such type. Four-bit integers are widened to bytes.
  TenonType type = TENON_TYPE_NONE;
  int bits = 0;

  /// From its number in TensorProto.DataType.
  static ElementType numbered(int64_t number);
  static ElementType of(TenonType type);
};

/// Rejects a negative size, and a count that no memory could hold.
int64_t count_of(std::span<const int64_t> shape);

struct Stored {
  std::string name;
  ElementType element;
  Shape shape;
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
  std::string key{};  // as in TenonConstant; empty if no file names these bytes
  bool mapped = false;

  static Stored of(TenonType type, Shape shape, std::vector<std::byte> bytes);
  template <class Element>
  static Stored of(Shape shape, const std::vector<Element>& elements) {
    const std::span<const std::byte> all = std::as_bytes(std::span(elements));
    return of(type_of<Element>(), std::move(shape), {all.begin(), all.end()});
  }
  /// Waits for the device.
  static Stored read(const TenonTensor* tensor);

  /// Element number `index` in row-major order. It is exact for every type but FP8, which it does
  /// not take.
  long double at(int64_t index) const;
};

/// The key of a constant that `step` computes from these tensors. Empty if one of them has none.
std::string derived_key(std::string_view step, std::initializer_list<const Stored*> sources);

}  // namespace tenon::models::onnx
