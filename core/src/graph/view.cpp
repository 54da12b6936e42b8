#include "graph/view.hpp"

#include <algorithm>
#include <numeric>

namespace tenon::core {

bool View::operator==(const View& other) const {
  if (storage != other.storage || offset != other.offset || shape != other.shape) {
    return false;
  }
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != other.strides[axis]) {
      return false;
    }
  }
  return true;
}

Dims dense_strides(Symbols& symbols, const Dims& shape, int64_t block) {
  Dims strides(shape.size());
  Dim stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    Dim size = shape[axis] == 0 ? 1 : shape[axis];
    if (axis + 1 == shape.size() && size.factor % block != 0) {
      size.factor = checked_product(size.factor / block + 1, block);
    }
    stride = symbols.multiply(stride, size);
  }
  return strides;
}

std::optional<View> reshaped(Symbols& symbols, const View& view, const Dims& shape) {
  if (shape == view.shape) {
    return view;
  }
  View result{view.storage, shape, dense_strides(symbols, shape), view.offset};
  if (symbols.product(view.shape) == 0) {
    result.offset = 0;
    return result;
  }
  // From the last axis, the new sizes are cut out of runs of old axes that lie evenly in memory.
  int old_axis = view.rank() - 1;
  Dim left = 1;
  Dim stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    std::optional<Dim> rest;
    while (!(rest = symbols.divide(left, shape[axis]))) {
      if (old_axis < 0) {
        return std::nullopt;
      }
      if (left == 1) {
        stride = view.strides[old_axis];
      } else if (view.shape[old_axis] != 1 &&
                 view.strides[old_axis] != symbols.multiply(stride, left)) {
        return std::nullopt;
      }
      left = symbols.multiply(left, view.shape[old_axis--]);
    }
    result.strides[axis] = stride;
    stride = symbols.multiply(stride, shape[axis]);
    left = *rest;
  }
  return result;
}

View permuted(const View& view, const std::vector<int>& axes) {
  View result{view.storage, {}, {}, view.offset};
  for (const int axis : axes) {
    result.shape.push_back(view.shape[axis]);
    result.strides.push_back(view.strides[axis]);
  }
  return result;
}

View with_axis_moved(const View& view, int from, int to) {
  std::vector<int> axes(view.rank());
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + to, from);
  return permuted(view, axes);
}

std::optional<View> broadcast_to(const View& view, const Dims& shape) {
  if (shape.size() < view.shape.size()) {
    return std::nullopt;
  }
  View result{view.storage, shape, Dims(shape.size(), 0), view.offset};
  const size_t added = shape.size() - view.shape.size();
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] == shape[added + axis]) {
      result.strides[added + axis] = view.strides[axis];
    } else if (view.shape[axis] != 1) {
      return std::nullopt;
    }
  }
  return result;
}

std::optional<Dims> broadcast_shape(const Dims& a, const Dims& b) {
  Dims shape = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  auto size = shape.end() - std::ssize(shorter);
  for (const Dim other : shorter) {
    if (*size != other && *size != 1 && other != 1) {
      return std::nullopt;
    }
    *size = other == 1 ? *size : other;
    ++size;
  }
  return shape;
}

View without_broadcast(View view) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis] == 0 && view.shape[axis] != 0) {
      view.shape[axis] = 1;
    }
  }
  return view;
}

std::optional<View> sliced(View view, int axis, int64_t start, Dim count, int64_t step) {
  // With no element to point at, any other offset might leave the storage.
  if (count == 0 || std::ranges::count(view.shape, Dim(0)) > 0) {
    view.shape[axis] = count;
    view.offset = 0;
    return view;
  }
  Dim& stride = view.strides[axis];
  if (start != 0 && !stride.constant()) {
    return std::nullopt;
  }
  view.offset += start * stride.factor;
  view.shape[axis] = count;
  stride.factor = checked_product(stride.factor, step);
  return view;
}

}  // namespace tenon::core
