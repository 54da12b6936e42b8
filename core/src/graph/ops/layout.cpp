// Ops that only rearrange elements. All but concat are views, where strides allow it.
#include <algorithm>

#include "graph/ops.hpp"

namespace tenon::core {
namespace {

View reshape_op(const Call& call) {
  Symbols& symbols = call.graph.symbols;
  const Dim count = symbols.product(call.inputs[0].shape);
  Dims shape = call.list("shape");
  if (const auto open = std::ranges::find(shape, Dim(-1)); open != shape.end()) {
    *open = 1;
    *open = symbols.divide(count, symbols.product(shape)).value_or(-1);
  }
  require(std::ranges::all_of(shape, [](Dim size) { return size.factor >= 0; }) &&
              symbols.product(shape) == count,
          "its elements do not fill the shape ", symbols.describe(call.list("shape")));
  return reshape(call.graph, call.inputs[0], shape);
}

View broadcast_op(const Call& call) {
  const Dims& shape = call.list("shape");
  require(std::ranges::all_of(shape, [](Dim size) { return size.factor >= 0; }),
          "a size is negative");
  call.graph.symbols.product(shape);  // rejects what is too large
  return broadcast(call.graph, call.inputs[0], shape);
}

View permute_op(const Call& call) {
  const View& x = call.inputs[0];
  std::vector<int> axes;
  for (const Dim each : call.list("axes")) {
    const int64_t axis = each.factor < 0 ? each.factor + x.rank() : each.factor;
    require(each.constant() && axis >= 0 && axis < x.rank() && std::ranges::count(axes, axis) == 0,
            "its axes must name each axis once");
    axes.push_back(static_cast<int>(axis));
  }
  require(std::ssize(axes) == x.rank(), "its axes must name each axis once");
  return permuted(x, axes);
}

View transpose_op(const Call& call) {
  const View& x = call.inputs[0];
  require(x.rank() >= 2, "it needs two axes");
  return with_axis_moved(x, x.rank() - 1, x.rank() - 2);
}

View slice_op(const Call& call) {
  Graph& graph = call.graph;
  const View& x = call.inputs[0];
  const int axis = call.axis(x.rank());
  const int64_t start = call.integer("start", 0);
  const int64_t step = call.integer("step", 1);
  const Dim count = call.size("count");
  const Dim size = x.shape[axis];
  const int64_t least =
      size.constant() ? size.factor : size.factor * graph.symbols.range(size.symbol).minimum;
  const int64_t reach =
      checked_product(std::max<int64_t>(graph.symbols.largest(count) - 1, 0), step);
  const bool prefix =
      start == 0 && step == 1 && count.symbol == size.symbol && count.factor <= size.factor;
  require(
      count.factor >= 0 && step != 0 &&
          (prefix || (start >= 0 && start < least && start + reach >= 0 && start + reach < least) ||
           (count == 0 && start >= 0 && start <= least)),
      "the slice may leave axis ", axis);
  if (const std::optional<View> view = sliced(x, axis, start, count, step)) {
    return *view;
  }
  const View indices =
      map_into(graph, {graph.temporary(TENON_TYPE_I64, {count})}, {},
               [&](sdk::ExpressionBuilder& b, const Terms&) {
                 return Terms{b.coordinate(0) * size_term(b, step) + size_term(b, start)};
               });
  return with_axis_moved(gather(graph, with_axis_moved(x, axis, 0), indices), 0, axis);
}

Results split_op(const Call& call) {
  const View& x = call.inputs[0];
  const int axis = call.axis(x.rank());
  Results parts;
  int64_t start = 0;
  for (const Dim size : call.list("sizes")) {
    require(size.constant(), "its sizes cannot be symbolic");
    parts.push_back(slice_op(
        {call.graph, {x}, {{"axis", {{axis}}}, {"start", {{start}}}, {"count", {{size}}}}}));
    start += size.factor;
  }
  require(x.shape[axis] == start, "its sizes must add up to that of axis ", axis);
  return parts;
}

View concat_op(const Call& call) {
  Graph& graph = call.graph;
  const View& first = call.inputs[0];
  const int axis = call.axis(first.rank());
  Dims shape = first.shape;
  int64_t total = 0;
  for (const View& part : call.inputs) {
    require(part.rank() == first.rank() && part.shape[axis].constant(),
            "its inputs need one rank, and constant sizes along axis ", axis);
    shape[axis] = part.shape[axis];
    require(part.shape == shape && graph[part].type == graph[first].type,
            "its inputs may differ only in their sizes along axis ", axis);
    total += part.shape[axis].factor;
  }
  // A part cannot start at a symbolic offset, so symbolic axes behind the joined one lie outside
  // it.
  shape[axis] = total;
  const bool moved = !graph.symbols.product(std::span(shape).subspan(axis + 1)).constant();
  const int place = moved ? first.rank() - 1 : axis;
  const View stored =
      graph.temporary(graph[first].type, with_axis_moved({0, shape, shape}, axis, place).shape);
  View joined = with_axis_moved(stored, place, axis);
  View target = joined;
  for (const View& part : call.inputs) {
    target.shape = part.shape;
    copy_into(graph, target, part);
    target.offset += part.shape[axis].factor * joined.strides[axis].factor;
  }
  return joined;
}

}  // namespace

bool keeps_blocks(const Graph& graph, const View& view) {
  const sdk::Scheme* scheme = graph[view].scheme.get();
  if (scheme == nullptr) {
    return true;
  }
  int unit_axes = 0;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const Dim stride = view.strides[axis];
    if (stride == 1) {
      ++unit_axes;
    } else if (stride.factor < 0 || stride.factor % scheme->block != 0) {
      return false;
    }
  }
  return unit_axes == 1 && view.offset % scheme->block == 0 &&
         view.offset / scheme->block * scheme->block_bytes % 2 == 0;
}

View reshape(Graph& graph, const View& view, const Dims& shape) {
  if (const std::optional<View> result = reshaped(graph.symbols, view, shape)) {
    return *result;
  }
  const View copy = copy_into(graph, graph.temporary(graph[view].type, view.shape), view);
  return {copy.storage, shape, dense_strides(graph.symbols, shape)};
}

View broadcast(const Graph& graph, const View& view, const Dims& shape) {
  const std::optional<View> result = broadcast_to(view, shape);
  if (!result) {
    fail(TENON_INVALID_ARGUMENT, graph.symbols.describe(view.shape), " does not broadcast to ",
         graph.symbols.describe(shape));
  }
  return *result;
}

void add_layout_ops(std::vector<Op>& ops) {
  ops.push_back({"reshape", 1, 1, {"shape"}, reshape_op});
  ops.push_back({"broadcast", 1, 1, {"shape"}, broadcast_op});
  ops.push_back({"permute", 1, 1, {"axes"}, permute_op});
  ops.push_back({"transpose", 1, 1, {}, transpose_op});
  ops.push_back({"slice", 1, 1, {"axis", "start", "count", "step"}, slice_op});
  ops.push_back({"split", 1, 1, {"axis", "sizes"}, split_op});
  ops.push_back({"concat", 1, SIZE_MAX, {"axis"}, concat_op});
}

}  // namespace tenon::core
