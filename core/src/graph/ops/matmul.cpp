// Matmul.
#include <algorithm>

#include "graph/ops.hpp"

namespace tenon::core {
namespace {

View as_row(const Graph& graph, const View& vector) {
  return broadcast(graph, vector, {1, vector.shape[0]});
}

View matmul_op(const Call& call) {
  Graph& graph = call.graph;
  const View& a = call.inputs[0];
  const View& b = call.inputs[1];
  require(a.rank() > 0 && b.rank() > 0, "a factor needs at least one axis");
  const View left = a.rank() == 1 ? as_row(graph, a) : a;
  const View right =
      b.rank() == 1 ? as_row(graph, b) : with_axis_moved(b, b.rank() - 1, b.rank() - 2);
  require(left.size(-1) == right.size(-1), "the sizes to sum over differ");
  const TenonType type = call.type(TENON_TYPE_NONE);
  const View product =
      matmul(graph, left, right, type != TENON_TYPE_NONE ? type : product_type(graph[a], graph[b]));
  Dims shape = product.shape;
  if (a.rank() == 1) {
    shape.erase(shape.end() - 2);
  }
  if (b.rank() == 1) {
    shape.pop_back();
  }
  return reshape(graph, product, shape);
}

}  // namespace

TenonType product_type(const Storage& a, const Storage& b) {
  if (a.type == TENON_TYPE_I8 && b.type == TENON_TYPE_I8) {
    return TENON_TYPE_I32;
  }
  return sdk::is_float(a.type) && (a.type == b.type || b.scheme) ? a.type
                                                                 : TenonType{TENON_TYPE_F32};
}

View matmul(Graph& graph, View a, View b, TenonType type) {
  const auto batch_of = [](const View& view) {
    return Dims(view.shape.begin(), view.shape.end() - 2);
  };
  const std::optional<Dims> batch = broadcast_shape(batch_of(a), batch_of(b));
  if (!batch) {
    fail(TENON_INVALID_ARGUMENT, "the batch sizes do not broadcast");
  }
  const auto shape = [&](size_t batch_rank, Dim rows, Dim columns) {
    Dims whole(batch->begin(), batch->begin() + static_cast<ptrdiff_t>(batch_rank));
    whole.insert(whole.end(), {rows, columns});
    return whole;
  };
  const Dims result = shape(batch->size(), a.size(-2), b.size(-2));
  for (View* factor : {&a, &b}) {
    *factor =
        graph[*factor].scheme && keeps_blocks(graph, *factor) ? *factor : plain(graph, *factor);
    *factor = broadcast(graph, *factor, shape(batch->size(), factor->size(-2), factor->size(-1)));
  }

  // Batch folding: the inner batch axes that share one right side become more rows of the left.
  for (int axis = a.rank() - 3; axis >= 0 && (b.shape[axis] == 1 || b.strides[axis] == 0); --axis) {
    const Dim rows = graph.symbols.multiply(a.shape[axis], a.size(-2));
    const std::optional<View> folded = reshaped(graph.symbols, a, shape(axis, rows, a.size(-1)));
    if (!folded || !keeps_blocks(graph, *folded)) {
      break;
    }
    a = *folded;
    b.shape.erase(b.shape.begin() + axis);
    b.strides.erase(b.strides.begin() + axis);
  }
  const View product = graph.temporary(type, shape(a.rank() - 2, a.size(-2), b.size(-2)));
  return reshape(graph, graph.add({TENON_OP_MATMUL, {a, b}, {product}}), result);
}

bool decompose_matmul(Graph& graph, const Node& node) {
  const auto is_f32 = [&](const View& view) {
    return graph[view].type == TENON_TYPE_F32 && !graph[view].scheme;
  };
  // f32 does not hold every sum of i8 products.
  if ((std::ranges::all_of(node.inputs, is_f32) && is_f32(node.outputs[0])) ||
      graph[node.outputs[0]].type == TENON_TYPE_I32) {
    return false;
  }
  const View a = converted(graph, node.inputs[0], TENON_TYPE_F32);
  const View b = converted(graph, node.inputs[1], TENON_TYPE_F32);
  if (is_f32(node.outputs[0])) {
    graph.add({TENON_OP_MATMUL, {a, b}, node.outputs});
  } else {
    copy_into(graph, node.outputs[0], matmul(graph, a, b, TENON_TYPE_F32));
  }
  return true;
}

void add_matmul_ops(std::vector<Op>& ops) { ops.push_back({"matmul", 2, 2, {"type"}, matmul_op}); }

}  // namespace tenon::core
