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
  const View& x = call.inputs[0];
  return slice(call.graph, x, call.axis(x.rank()),
               call.arguments.contains("start") ? call.size("start") : 0, call.size("count"),
               call.integer("step", 1));
}

Results split_op(const Call& call) {
  const View& x = call.inputs[0];
  const int axis = call.axis(x.rank());
  Results parts;
  Dim start = 0;
  for (const Dim size : call.list("sizes")) {
    parts.push_back(slice(call.graph, x, axis, start, size));
    start = call.graph.symbols.add(start, size);
  }
  require(x.shape[axis] == start, "its sizes must add up to that of axis ", axis);
  return parts;
}

/// Writes a part into `joined`, from a place along an axis.
void write_part(Graph& graph, const View& joined, int axis, Dim start, const View& part) {
  if (const std::optional<View> target =
          start.constant() ? sliced(joined, axis, start.factor, part.shape[axis]) : std::nullopt) {
    copy_into(graph, *target, part);
    return;
  }
  const View places = map_to_indices(graph, {part.shape[axis]}, [&](sdk::ExpressionBuilder& b) {
    return b.coordinate(0) + size_term(b, start);
  });
  graph.add({TENON_OP_SCATTER,
             {with_axis_moved(plain(graph, part), axis, 0), places},
             {with_axis_moved(joined, axis, 0)}});
}

View concat_op(const Call& call) {
  Graph& graph = call.graph;
  const View& first = call.inputs[0];
  const int axis = call.axis(first.rank());
  Dims shape = first.shape;
  Dims starts{0};
  for (const View& part : call.inputs) {
    require(part.rank() == first.rank(), "its inputs need one rank");
    shape[axis] = part.shape[axis];
    require(part.shape == shape && graph[part].type == graph[first].type,
            "its inputs may differ only in their sizes along axis ", axis);
    starts.push_back(graph.symbols.add(starts.back(), part.shape[axis]));
  }
  // A view cannot start at a symbolic offset, so symbolic axes behind the joined one lie outside
  // it where that helps.
  shape[axis] = starts.back();
  const bool moved = starts.back().constant() &&
                     !graph.symbols.product(std::span(shape).subspan(axis + 1)).constant();
  const int place = moved ? first.rank() - 1 : axis;
  const View stored =
      graph.temporary(graph[first].type, with_axis_moved({0, shape, shape}, axis, place).shape);
  View joined = with_axis_moved(stored, place, axis);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    write_part(graph, joined, axis, starts[i], call.inputs[i]);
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
  return {copied(graph, view).storage, shape, dense_strides(graph.symbols, shape)};
}

View slice(Graph& graph, const View& x, int axis, Dim start, Dim count, int64_t step) {
  Symbols& symbols = graph.symbols;
  const std::string cause = text("the slice may leave axis ", axis);
  require(count.factor >= 0 && start.factor >= 0 && step != 0, cause);
  // The element after the last, or with a negative step the first.
  const Dim end = count == 0 ? start
                  : step < 0 ? symbols.add(start, 1)
                             : symbols.sum({start, symbols.multiply(count, step), 1 - step});
  symbols.require_at_most(end, x.shape[axis], cause);
  if (step < 0 && count != 0) {
    symbols.require_at_most(symbols.multiply(count, -step), symbols.add(start, -step), cause);
  }
  if (const std::optional<View> view =
          start.constant() ? sliced(x, axis, start.factor, count, step) : std::nullopt) {
    return *view;
  }
  return gather_along(graph, x, axis, map_to_indices(graph, {count}, [&](auto& b) {
                        return b.coordinate(0) * size_term(b, step) + size_term(b, start);
                      }));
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
