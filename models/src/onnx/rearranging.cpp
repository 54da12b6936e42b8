// The ops on terms that only move elements.
#include <algorithm>
#include <numeric>

#include "onnx/term.hpp"

namespace tenon::models::onnx {
namespace {

bool stays_on_host(const Term& x, const Dims& result) {
  return x.known && is_constant(result) && x.builder->sizes.product(result).factor <= kMostKnown;
}

Shape strides_of(const Term& x) {
  Shape strides(x.rank(), 1);
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * x.shape[axis].factor;
  }
  return strides;
}

/// A view of a known term.
Term walked(const Term& x, const Dims& shape, const Shape& strides, int64_t offset = 0) {
  Numbers numbers(x.builder->sizes.product(shape).factor);
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    int64_t place = offset;
    int64_t rest = i;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis].factor) {
      place += rest % shape[axis].factor * strides[axis];
    }
    numbers[i] = x.known->at(place);
  }
  return x.builder->known(x.type, shape, std::move(numbers));
}

Axes in_order(int rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// The parts are joined as they lie in memory, so that the ops before can write them in place.
Term concat_on_device(Terms parts, int axis) {
  Sizes& sizes = parts[0].builder->sizes;
  const auto laid = std::ranges::find_if_not(parts, &Axes::empty, &Term::order);
  const Axes order = laid != parts.end() ? laid->order : in_order(parts[0].rank());
  const auto is_rounded = [](const Term& part) { return part.value().type() == part.type; };
  const bool rounds = parts[0].builder->half_products && std::ranges::any_of(parts, is_rounded);
  const bool alike = rounds || std::ranges::all_of(parts, is_rounded);
  Dims shape = parts[0].shape;
  Dim total = 0;
  std::vector<Value> values;
  for (const Term& part : parts) {
    require(part.type == parts[0].type && part.rank() == parts[0].rank(),
            "its inputs differ in type or in rank");
    shape[axis] = part.shape[axis];
    total = sizes.add(total, shape[axis]);
    values.push_back(
        permute(fitted(alike ? as_factor(part) : widened(part), shape), order).value());
  }
  return permute(parts[0].with(concat(values, inverse(order)[axis])), inverse(order));
}

/// For a shape that has as many elements in this run, though not as a symbol.
Term reshape_by_guard(const Term& x, const Dims& shape) {
  Sizes& sizes = x.builder->sizes;
  const Dim count = sizes.product(shape);
  require(sizes.equal(x.count(), count), "its elements do not fill the shape");
  // An axis that is as long as one of the shape takes its size, which often needs no copy.
  Dims restated = x.shape;
  auto unused = shape.begin();
  for (Dim& size : restated) {
    const auto same = std::find_if(
        unused, shape.end(), [&](Dim each) { return sizes.value(each) == sizes.value(size); });
    if (same != shape.end() && size != 1) {
      size = *same;
      unused = same + 1;
    }
  }
  return reshape(sizes.product(restated) == count ? fitted(x, restated)
                                                  : fitted(reshape(x, {x.count()}), {count}),
                 shape);
}

}  // namespace

Axes inverse(const Axes& axes) {
  Axes back(axes.size());
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    back[axes[axis]] = axis;
  }
  return back;
}

Term fitted(const Term& x, const Dims& shape) {
  Sizes& sizes = x.builder->sizes;
  Term y = x;
  for (int axis = -std::min(x.rank(), static_cast<int>(shape.size())); axis < 0; ++axis) {
    const Dim own = x.size(axis);
    const Dim due = shape.end()[axis];
    if (own != due && own != 1) {
      const bool same = sizes.value(own) == sizes.value(due);
      y = sizes.equal(own, same ? due : 1) ? slice(y, axis, 0, same ? due : 1) : y;
    }
  }
  return y;
}

Term reshape(const Term& x, const Dims& shape) {
  if (same_shape(x.shape, shape)) {
    return x;
  }
  if (x.unmerged && x.unmerged->type == x.type) {
    return reshape(*x.unmerged, shape);
  }
  if (x.builder->sizes.product(shape) != x.count()) {
    return reshape_by_guard(x, shape);
  }
  if (!stays_on_host(x, shape)) {
    Term result = x.with(reshape(x.value(), shape));
    result.unmerged = x.order.empty() ? nullptr : std::make_shared<Term>(x);
    result.origin = x.origin;
    return result;
  }
  return x.builder->known(x.type, shape, *x.known);
}

Term broadcast(const Term& given, const Dims& shape) {
  const Term x = fitted(given, shape);
  require(same_shape(x.builder->sizes.broadcast(x.shape, shape), shape),
          "the shapes do not broadcast");
  if (same_shape(x.shape, shape) || !stays_on_host(x, shape)) {
    return same_shape(x.shape, shape) ? x : x.with(broadcast(x.value(), shape));
  }
  const Term source = raised(x, static_cast<int>(shape.size()));
  Shape strides = strides_of(source);
  std::ranges::transform(strides, source.shape, strides.begin(),
                         [](int64_t stride, Dim size) { return size == 1 ? 0 : stride; });
  return walked(source, shape, strides);
}

Term permute(const Term& x, const Axes& axes) {
  require(std::ranges::is_permutation(axes, in_order(x.rank())),
          "its axes must name each axis once");
  if (std::ranges::is_sorted(axes)) {
    return x;
  }
  if (x.known) {
    Dims shape;
    Shape strides;
    for (const int axis : axes) {
      shape.push_back(x.shape[axis]);
      strides.push_back(strides_of(x)[axis]);
    }
    return walked(x, shape, strides);
  }
  Term result = x.with(permute(x.value(), Dims(axes.begin(), axes.end())));
  const auto last_two = [](const Term& each) { return each.sizes(each.rank() - 2, each.rank()); };
  if (x.unmerged && x.unmerged->rank() > 1 &&
      std::ranges::is_sorted(axes.begin(), axes.end() - 1) && axes.back() == x.rank() - 2 &&
      same_shape(last_two(x), last_two(*x.unmerged))) {
    result.unmerged = std::make_shared<Term>(moved(*x.unmerged, -1, -2));
  }
  return result;
}

Term moved(const Term& x, int from, int to) {
  Axes axes = in_order(x.rank());
  from = axis_within(from, x.rank());
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + axis_within(to, x.rank()), from);
  return permute(x, axes);
}

Term raised(const Term& x, int rank) {
  return reshape(x, joined(Dims(std::max(rank - x.rank(), 0), 1), x.shape));
}

Term unsqueezed(const Term& x, int axis) {
  Dims shape = x.shape;
  shape.insert(shape.begin() + axis_within(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Term squeezed(const Term& x, int axis) {
  require(x.builder->sizes.equal(x.size(axis), 1), "axis ", axis, " must have one element");
  Dims shape = x.shape;
  shape.erase(shape.begin() + axis_within(axis, x.rank()));
  return reshape(x, shape);
}

Term flattened(const Term& x, int axis) {
  Sizes& sizes = x.builder->sizes;
  return reshape(x, {sizes.product(x.sizes(0, axis)), sizes.product(x.sizes(axis, x.rank()))});
}

Term slice(const Term& x, int axis, Dim start, Dim count, int64_t step) {
  axis = axis_within(axis, x.rank());
  if (start == 0 && step == 1 && count == x.shape[axis]) {
    return x;
  }
  Dims shape = x.shape;
  shape[axis] = count;
  start = count == 0 ? 0 : start;
  step = count == 0 || count == 1 ? 1 : step;
  if (!stays_on_host(x, shape) || start.symbol >= 0) {
    return x.with(slice(x.value(), axis, start, count, step));
  }
  const auto inside = [&](long double place) { return place >= 0 && place < x.shape[axis].factor; };
  require(
      count == 0 || (inside(start.factor) && inside(start.factor + (count.factor - 1.0L) * step)),
      "the slice leaves axis ", axis);
  Shape strides = strides_of(x);
  const int64_t offset = start.factor * strides[axis];
  strides[axis] *= step;
  return walked(x, shape, strides, offset);
}

Term concat(Terms parts, int axis) {
  const Term first = parts.at(0);
  axis = axis_within(axis, first.rank());
  std::erase_if(parts, [&](const Term& part) {
    return part.rank() == first.rank() && part.shape[axis] == 0;
  });
  if (parts.size() < 2) {
    return parts.empty() ? first : parts[0];
  }
  Numbers numbers;
  Dims shape = moved(parts[0], axis, 0).shape;
  int64_t total = 0;
  for (const Term& part : parts) {
    if (!part.known || part.rank() != first.rank() ||
        std::ssize(numbers) + part.count().factor > kMostKnown) {
      return concat_on_device(parts, axis);
    }
    const Term rows = moved(part, axis, 0);
    shape[0] = rows.shape[0];
    require(part.type == first.type && same_shape(rows.shape, shape),
            "its inputs may differ only in their sizes along axis ", axis);
    numbers.insert(numbers.end(), rows.known->begin(), rows.known->end());
    total += shape[0].factor;
  }
  shape[0] = total;
  return moved(first.builder->known(first.type, shape, std::move(numbers)), 0, axis);
}

Term gather(const Term& table, const Term& indices, int axis) {
  Builder& builder = *table.builder;
  const Dims shape =
      joined(joined(table.sizes(0, axis), indices.shape), table.sizes(axis + 1, table.rank()));
  if (const std::optional<long double> index = indices.number();
      index && *index >= 0 && !builder.sizes.at_most(table.shape[axis], Number{*index}.size())) {
    return reshape(slice(table, axis, static_cast<int64_t>(*index), 1), shape);
  }
  if (!stays_on_host(table, shape) || !indices.known ||
      !std::ranges::all_of(*indices.known, &Number::constant)) {
    return table.with(gather(table.value(), indices.value(), axis));
  }
  const int64_t length = table.shape[axis].factor;
  const int64_t row = strides_of(table)[axis];
  Numbers numbers(builder.sizes.product(shape).factor);
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    const int64_t index = (*indices.known)[i / row % std::ssize(*indices.known)].whole();
    const int64_t outer = i / row / std::ssize(*indices.known);
    numbers[i] = index >= 0 && index < length
                     ? (*table.known)[(outer * length + index) * row + i % row]
                     : Number{};
  }
  return builder.known(table.type, shape, std::move(numbers));
}

}  // namespace tenon::models::onnx
