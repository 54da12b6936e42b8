// Views and copies.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

Term reshape_op(const Call& c) {
  Dims shape = c.sizes(1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = shape[axis] == 0 && !c.flag("allowzero") ? c[0].size(static_cast<int64_t>(axis))
                                                           : shape[axis];
  }
  if (const auto open = std::ranges::find_if(shape, [](Dim size) { return size == -1; });
      open != shape.end()) {
    *open = 1;
    *open = c.builder.sizes.divide(c[0].count(), c.builder.sizes.product(shape));
  }
  return reshape(c[0], shape);
}

Term flatten_op(const Call& c) {
  return flattened(c[0], c.integer("axis", 1) == c[0].rank() ? c[0].rank() : c.axis(1));
}

Term squeeze_op(const Call& c) {
  const Axes axes = axes_within(c.list_or_input("axes", 1), c[0].rank());
  const bool named = c.has("axes") || c.optional(1);
  Term x = c[0];
  for (int axis = x.rank(); axis-- > 0;) {
    const bool goes =
        named ? std::ranges::count(axes, axis) > 0 : c.builder.sizes.equal(x.shape[axis], 1);
    x = goes ? squeezed(x, axis) : x;
  }
  return x;
}

Term unsqueeze_op(const Call& c) {
  const Shape given = c.list_or_input("axes", 1);
  Axes axes = axes_within(given, c[0].rank() + static_cast<int>(given.size()));
  std::ranges::sort(axes);
  return std::accumulate(axes.begin(), axes.end(), c[0], unsqueezed);
}

Term transpose_op(const Call& c) {
  Shape reversed(c[0].rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return permute(c[0], axes_within(c.list("perm", reversed), c[0].rank()));
}

/// The axes that input `number` names, or else the first `count`.
Axes axes_or_first(const Call& c, size_t number, size_t count) {
  Shape first(count);
  std::iota(first.begin(), first.end(), 0);
  const Axes axes = axes_within(c.optional(number) ? c.integers(number) : first, c[0].rank());
  require(axes.size() == count, "its lists differ in length");
  return axes;
}

Term slice_op(const Call& c) {
  Sizes& sizes = c.builder.sizes;
  const Axes axes = axes_or_first(c, 3, c.numbers(1).size());
  const Shape steps = c.optional(4) ? c.integers(4) : Shape(axes.size(), 1);
  require(c.numbers(2).size() == axes.size() && steps.size() == axes.size(),
          "its lists differ in length");
  Term x = c[0];
  for (size_t i = 0; i < axes.size(); ++i) {
    require(steps[i] != 0, "a step is 0");
    // No axis is this long, and larger numbers could overflow.
    constexpr int64_t kBeyond = int64_t{1} << 48;
    const int64_t step = std::clamp(steps[i], -kBeyond, kBeyond);
    const Dim size = x.shape[axes[i]];
    const auto place = [&](Dim given, int64_t least) {
      if (given.factor >= kBeyond || given.factor <= -kBeyond) {
        return given.factor < 0 ? least : sizes.add(size, step > 0 ? 0 : -1);
      }
      given = given.factor < 0 ? sizes.add(given, size) : given;
      return sizes.minimum(sizes.maximum(given, least), sizes.add(size, step > 0 ? 0 : -1));
    };
    const Dim start = place(c.sizes(1)[i], 0);
    const Dim count = steps_between(sizes, start, place(c.sizes(2)[i], step > 0 ? 0 : -1), step);
    x = slice(x, axes[i], start, count, step);
  }
  return x;
}

Term concat_op(const Call& c) {
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    require(c[i].type == c[0].type, "its inputs differ in type");
  }
  return concat(c.inputs, c.axis());
}

Terms split_op(const Call& c) {
  Sizes& sizes = c.builder.sizes;
  const int axis = c.axis(0);
  const Dim total = c[0].shape[axis];
  const int64_t count = std::ssize(c.node.outputs);
  const Shape stated = c.list("split", {});
  Dims lengths = c.optional(1) ? c.sizes(1) : Dims(stated.begin(), stated.end());
  const bool even = lengths.empty();
  for (Dim left = total; even && std::ssize(lengths) < count;
       left = sizes.subtract(left, lengths.back())) {
    lengths.push_back(sizes.minimum(sizes.quotient(sizes.add(total, count - 1), count), left));
  }
  require(std::ssize(lengths) == count, "it has ", count, " outputs for ", lengths.size(),
          " parts");
  Terms parts;
  Dim start = 0;
  for (const Dim length : lengths) {
    require(length.factor >= 0 && sizes.at_most(length, sizes.subtract(total, start)),
            "its parts do not fit into ", sizes.value(total));
    parts.push_back(slice(c[0], axis, std::exchange(start, sizes.add(start, length)), length));
  }
  require(sizes.equal(start, total), "its parts do not add up to ", sizes.value(total));
  return parts;
}

Term tile_op(const Call& c) {
  const Dims repeats = c.sizes(1);
  require(std::ssize(repeats) == c[0].rank(), "it needs a count for each axis");
  Term x = c[0];
  for (int axis = 0; axis < x.rank(); ++axis) {
    Dims spread = x.shape;
    spread.insert(spread.begin() + axis, repeats[axis]);
    Dims tiled = x.shape;
    tiled[axis] = c.builder.sizes.product(Dims{repeats[axis], x.shape[axis]});
    x = reshape(broadcast(unsqueezed(x, axis), spread), tiled);
  }
  return x;
}

/// For each place along a padded axis, the one that it repeats.
Term repeated_places(Builder& builder, std::string_view mode, Dim length, Dim before, Dim after) {
  require(length != 0, "an empty axis has nothing to repeat");
  Sizes& sizes = builder.sizes;
  const Term places =
      builder.iota(sizes.add(length, sizes.add(before, after))) - builder.size(before);
  const Term size = builder.size(length);
  if (mode == "edge" || sizes.equal(length, 1)) {
    return minimum(maximum(places, 0), size - 1);
  }
  const Term period = mode == "wrap" ? size : 2 * size - 2;
  const Term phase = (places % period + period) % period;
  return mode == "wrap" ? phase : minimum(phase, period - phase);
}

Term pad_op(const Call& c) {
  Sizes& sizes = c.builder.sizes;
  const Dims pads = c.sizes(1);
  const std::string_view mode = c.choice("mode", {"constant", "reflect", "edge", "wrap"});
  require(pads.size() % 2 == 0 &&
              std::ranges::all_of(
                  pads, [](Dim pad) { return pad.factor > INT32_MIN && pad.factor < INT32_MAX; }),
          "it needs two pads of under 2^31 for each axis");
  const Axes axes = axes_or_first(c, 3, pads.size() / 2);
  const Term value =
      c.optional(2) && c[2].count() != 0 ? reshape(c[2], {}) : c.builder.scalar(c[0].type, 0);
  Term x = c[0];
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    const Dim before = sizes.maximum(pads[i], 0);
    const Dim after = sizes.maximum(pads[axes.size() + i], 0);
    const Dim cut = sizes.add(sizes.minimum(pads[i], 0), sizes.minimum(pads[axes.size() + i], 0));
    const auto cropped = [&](const Term& whole) {
      return cut == 0 ? whole
                      : slice(whole, axis, sizes.subtract(before, pads[i]),
                              sizes.add(whole.shape[axis], cut));
    };
    x = mode == "constant" || (before == 0 && after == 0)
            ? cropped(padded(x, axis, before, after, value))
            : gather(cropped(x),
                     repeated_places(c.builder, mode, sizes.add(x.shape[axis], cut), before, after),
                     axis);
  }
  return x;
}

Term block_op(const Call& c, bool to_space) {
  require(c[0].rank() == 4, "it takes four axes");
  Sizes& sizes = c.builder.sizes;
  const Dim side = c.integer("blocksize");
  const Dim area = sizes.product(Dims{side, side});
  const bool depth_first = c.choice("mode", {"DCR", "CRD"}) == "DCR";
  const Dim batch = c[0].shape[0];
  const Dim channels = to_space ? sizes.divide(c[0].shape[1], area) : c[0].shape[1];
  const Dim rows = to_space ? c[0].shape[2] : sizes.divide(c[0].shape[2], side);
  const Dim columns = to_space ? c[0].shape[3] : sizes.divide(c[0].shape[3], side);
  if (!to_space) {
    const Term blocks = reshape(c[0], {batch, channels, rows, side, columns, side});
    return reshape(permute(blocks, depth_first ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4}),
                   {batch, sizes.product(Dims{channels, area}), rows, columns});
  }
  const Term blocks = depth_first
                          ? moved(reshape(c[0], {batch, side, side, channels, rows, columns}), 3, 1)
                          : reshape(c[0], {batch, channels, side, side, rows, columns});
  return reshape(
      permute(blocks, {0, 1, 4, 2, 5, 3}),
      {batch, channels, sizes.product(Dims{rows, side}), sizes.product(Dims{columns, side})});
}

}  // namespace

Dim steps_between(Sizes& sizes, Dim start, Dim end, int64_t step) {
  const Dim span = step > 0 ? sizes.subtract(end, start) : sizes.subtract(start, end);
  return span.factor <= 0 ? 0 : sizes.quotient(sizes.add(span, std::abs(step) - 1), std::abs(step));
}

Term padded(const Term& x, int axis, Dim before, Dim after, const Term& value) {
  const auto fill = [&](Dim count) {
    Dims shape = x.shape;
    shape[axis_within(axis, x.rank())] = count;
    return broadcast(value, shape);
  };
  return before == 0 && after == 0 ? x : concat({fill(before), x, fill(after)}, axis);
}

void add_layout_ops(OpTable& ops) {
  ops["Reshape"] = {"allowzero", reshape_op};
  ops["Flatten"] = {"axis", flatten_op};
  ops["Squeeze"] = {"axes", squeeze_op};
  ops["Unsqueeze"] = {"axes", unsqueeze_op};
  ops["Transpose"] = {"perm", transpose_op};
  ops["Expand"] = {"", [](const Call& c) {
                     return broadcast(c[0], c.builder.sizes.broadcast(c[0].shape, c.sizes(1)));
                   }};
  ops["Slice"] = {"", slice_op};
  ops["Concat"] = {"axis", concat_op};
  ops["Split"] = {"axis split num_outputs", split_op, SIZE_MAX};
  ops["Tile"] = {"", tile_op};
  ops["Pad"] = {"mode", pad_op};
  ops["DepthToSpace"] = {"blocksize mode", [](const Call& c) { return block_op(c, true); }};
  ops["SpaceToDepth"] = {"blocksize mode", [](const Call& c) { return block_op(c, false); }};
}

}  // namespace tenon::models::onnx
