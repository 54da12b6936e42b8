// Reading rows by index, and writing into state.
#include <algorithm>
#include <numeric>

#include "graph/ops.hpp"

namespace tenon::core {
namespace {

View gather_op(const Call& call) {
  const View& table = call.inputs[0];
  const int axis = call.axis(table.rank(), 0);
  const View rows = gather(call.graph, with_axis_moved(table, axis, 0), call.inputs[1],
                           call.type(TENON_TYPE_NONE));
  std::vector<int> axes(rows.rank());
  std::iota(axes.begin(), axes.end(), 0);
  const auto behind_indices = axes.begin() + call.inputs[1].rank();
  std::rotate(axes.begin(), behind_indices, behind_indices + axis);
  return permuted(rows, axes);
}

View scatter_op(const Call& call) {
  Graph& graph = call.graph;
  const View& state = call.inputs[0];
  require_writable(graph, state);
  require(state.rank() > 0, "its state needs an axis");
  const View indices = apart_from(graph, state, flat_indices(graph, call.inputs[1]));
  View rows = apart_from(graph, state, call.inputs[2]);
  rows = graph[rows].kind == Storage::Kind::Number ? converted(graph, rows, graph[state].type)
                                                   : plain(graph, rows);
  rows = reshape(graph, broadcast(graph, rows, rows_shape(call.inputs[1].shape, state)),
                 rows_shape(indices.shape, state));

  // Rows of one axis are what a matmul gives, so that form lets the two fuse.
  const Dim width = graph.symbols.product(std::span(state.shape).subspan(1));
  const std::optional<View> flat_state = reshaped(graph.symbols, state, {state.shape[0], width});
  const std::optional<View> flat_rows = reshaped(graph.symbols, rows, {rows.shape[0], width});
  Node node = flat_state && flat_rows ? Node{TENON_OP_SCATTER, {*flat_rows, indices}, {*flat_state}}
                                      : Node{TENON_OP_SCATTER, {rows, indices}, {state}};
  if (graph[state].type == TENON_TYPE_F8_E4M3 && sdk::is_float(graph[rows].type)) {
    node.attributes[TENON_ATTRIBUTE_FP8] = {1};
  }
  graph.add(std::move(node));
  return state;
}

View assign_op(const Call& call) {
  const View& state = call.inputs[0];
  require_writable(call.graph, state);
  return copy_into(call.graph, state, apart_from(call.graph, state, call.inputs[1]));
}

}  // namespace

View flat_indices(Graph& graph, const View& indices) {
  const TenonType type = graph[indices].kind == Storage::Kind::Number ? TenonType{TENON_TYPE_I64}
                                                                      : graph[indices].type;
  require(sdk::is_index(type), "its indices must be i32 or i64");
  return reshape(graph, converted(graph, indices, type), {graph.symbols.product(indices.shape)});
}

Dims rows_shape(const Dims& indices, const View& table) {
  Dims shape = indices;
  shape.insert(shape.end(), table.shape.begin() + 1, table.shape.end());
  return shape;
}

View gather_along(Graph& graph, const View& table, int axis, const View& indices) {
  return with_axis_moved(gather(graph, with_axis_moved(table, axis, 0), indices), 0, axis);
}

void require_writable(const Graph& graph, const View& state, std::string_view which) {
  require(graph[state].kind == Storage::Kind::State, "its ", which,
          " input must be a state, or a view of one");
  for (int axis = 0; axis < state.rank(); ++axis) {
    require(state.shape[axis] == 1 || state.strides[axis].factor > 0,
            "it cannot write a broadcast or reversed view");
  }
}

View apart_from(Graph& graph, const View& state, const View& view) {
  return view.storage == state.storage ? copied(graph, view) : view;
}

View gather(Graph& graph, const View& table, const View& indices, TenonType type) {
  const View flat = flat_indices(graph, indices);
  const View source =
      graph[table].scheme && keeps_blocks(graph, table) ? table : plain(graph, table);
  const View rows = graph.temporary(type != TENON_TYPE_NONE ? type : graph[source].type,
                                    rows_shape(flat.shape, table));
  return reshape(graph, graph.add({TENON_OP_GATHER, {source, flat}, {rows}}),
                 rows_shape(indices.shape, table));
}

bool decompose_gather(Graph& graph, const Node& node) {
  const View& table = node.inputs[0];
  const TenonType wide = sdk::compute_type(graph[table].type);
  if (!graph[table].scheme && graph[table].type == wide && wide != TENON_TYPE_BOOL) {
    return false;
  }
  const View source =
      converted(graph, table, wide == TENON_TYPE_BOOL ? TenonType{TENON_TYPE_I32} : wide);
  copy_into(graph, node.outputs[0], gather(graph, source, node.inputs[1]));
  return true;
}

bool decompose_scatter(Graph& graph, const Node& node) {
  if (node.attribute(TENON_ATTRIBUTE_FP8).integer == 0) {
    return false;
  }
  const View rows = converted(graph, node.inputs[0], TENON_TYPE_F8_E4M3);
  graph.add({TENON_OP_SCATTER, {rows, node.inputs[1]}, node.outputs});
  return true;
}

void add_indexing_ops(std::vector<Op>& ops) {
  ops.push_back({"gather", 2, 2, {"axis", "type"}, gather_op});
  ops.push_back({"scatter", 3, 3, {}, scatter_op});
  ops.push_back({"assign", 2, 2, {}, assign_op});
}

}  // namespace tenon::core
