// Views: how an op sees a storage. Reshaping, slicing and broadcasting only make new views.
#pragma once

#include "graph/symbols.hpp"

namespace tenon::core {

using sdk::kNone;
using StorageId = int32_t;

struct View {
  StorageId storage = kNone;  // kNone: an optional input that is left out
  Dims shape{};
  Dims strides{};
  int64_t offset = 0;  // in elements

  explicit operator bool() const { return storage != kNone; }
  int rank() const { return static_cast<int>(shape.size()); }
  /// A negative axis counts from the end.
  Dim size(int axis) const { return shape[axis < 0 ? axis + rank() : axis]; }
  /// Whether both reach the same elements at the same indices.
  bool operator==(const View& other) const;
};

/// Row-major, with rows padded to a multiple of `block`.
Dims dense_strides(Symbols& symbols, const Dims& shape, int64_t block = 1);

/// The same elements in the same order, if strides can express that.
std::optional<View> reshaped(Symbols& symbols, const View& view, const Dims& shape);
View permuted(const View& view, const std::vector<int>& axes);
View with_axis_moved(const View& view, int from, int to);
/// By NumPy's rules. Nothing if the view does not stretch to `shape`.
std::optional<View> broadcast_to(const View& view, const Dims& shape);
std::optional<Dims> broadcast_shape(const Dims& a, const Dims& b);
/// Every axis of stride 0 shrunk to one element.
View without_broadcast(View view);
/// Nothing if the slice would start at a symbolic offset.
std::optional<View> sliced(View view, int axis, int64_t start, Dim count, int64_t step = 1);

}  // namespace tenon::core
