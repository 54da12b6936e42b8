// The two ops of a mixture of experts: choosing the experts, and multiplying by the chosen ones.
#include <cmath>

#include "graph/ops.hpp"

namespace tenon::core {
namespace {

using sdk::Term;

/// The most that a decomposed INDEXED_MATMUL spends on the products of all choices at once.
constexpr double kMostProductBytes = 1 << 28;

Results top_k_op(const Call& call) {
  Graph& graph = call.graph;
  const View x = plain(graph, call.inputs[0]);
  require(x.rank() > 0, "it needs an axis");
  Dims shape = x.shape;
  shape.back() = std::max<int64_t>(call.integer("count"), 0);
  Results results;
  results.push_back(graph.temporary(graph[x].type, shape));
  results.push_back(graph.temporary(TENON_TYPE_I32, shape));
  graph.add({TENON_OP_TOP_K, {x}, results});
  return results;
}

View indexed_matmul_op(const Call& call) {
  Graph& graph = call.graph;
  View x = plain(graph, call.inputs[0]);
  View weights = call.inputs[1];
  const View indices = plain(graph, call.inputs[2]);
  require((x.rank() == 2 || x.rank() == 3) && weights.rank() == 3 && indices.rank() == 2,
          "it takes rows [tokens, 1 or choices, k], weights [experts, n, k] and indices "
          "[tokens, choices]");
  if (x.rank() == 2) {
    x = reshape(graph, x, {x.shape[0], 1, x.shape[1]});
  }
  x = broadcast(graph, x, {indices.shape[0], indices.shape[1], x.shape[2]});
  const TenonType type = product_type(graph[x], graph[weights]);
  if (!graph[weights].scheme || !keeps_blocks(graph, weights)) {
    weights = plain(graph, weights);
  }
  const View y = graph.temporary(type, {x.shape[0], x.shape[1], weights.shape[1]});
  return graph.add({TENON_OP_INDEXED_MATMUL, {x, weights, indices}, {y}});
}

/// `count` places along an axis whose stride is a constant.
View places_of(View view, int axis, int64_t start, int64_t count) {
  view.offset += start * view.strides[axis].factor;
  view.shape[axis] = count;
  return view;
}

/// Multiplies each row by every expert, and gathers the chosen products. That is more arithmetic
/// than gathering the experts first, but their weights stay packed.
void multiply_by_all(Graph& graph, const View& x, const View& weights, const View& indices,
                     const View& y) {
  const int64_t choices = x.shape[1].factor;
  const Dim rows = graph.symbols.multiply(x.shape[0], choices);
  const View products = matmul(graph, reshape(graph, x, {rows, x.shape[2]}), weights,
                               TENON_TYPE_F32);  // [experts, rows, n]
  // An index out of range gives a place out of range.
  const View places = map_into(
      graph, {graph.temporary(TENON_TYPE_I64, indices.shape)}, {indices},
      [&](sdk::ExpressionBuilder& b, const Terms& in) {
        const Term row = choices == 1 ? b.coordinate(0)
                                      : b.coordinate(0) * size_term(b, choices) + b.coordinate(1);
        return Terms{cast(in[0], TENON_TYPE_I64) * size_term(b, rows) + row};
      });
  const Dims table{graph.symbols.multiply(weights.shape[0], rows), weights.shape[1]};
  copy_into(graph, y, gather(graph, reshape(graph, products, table), places));
}

}  // namespace

bool decompose_top_k(Graph& graph, const Node& node) {
  const View& x = node.inputs[0];
  const int last = x.rank() - 1;
  const int64_t count = node.outputs[0].size(-1).factor;
  // 1 for each value that no round has taken. Writing -infinity over a taken value would not do,
  // as a row may hold that too.
  View open = map_to_f32(graph, x.shape, {}, [](auto& b, const Terms&) { return b.real(1); });
  for (int64_t round = 0; round < count; ++round) {
    const View left = map_to_f32(graph, x.shape, {x, open}, [](auto& b, const Terms& in) {
      return select(in[1] > 0, in[0], b.real(-INFINITY));
    });
    const View best = reduce(graph, TENON_REDUCE_MAXIMUM, left, TENON_TYPE_F32);
    const View winners = map_to_f32(graph, x.shape, {x, open, best}, [](auto& b, const Terms& in) {
      return select(equal(in[0], in[2]) | not_equal(in[0], in[0]), in[1], b.real(0));
    });
    const View index = reduce(graph, TENON_REDUCE_ARG_MAXIMUM, winners, TENON_TYPE_I32);
    copy_into(graph, places_of(node.outputs[0], last, round, 1), best);
    copy_into(graph, places_of(node.outputs[1], last, round, 1), index);
    if (round + 1 < count) {
      open = map_to_f32(graph, x.shape, {open, index}, [&](auto& b, const Terms& in) {
        return select(equal(b.coordinate(last), cast(in[1], TENON_TYPE_I64)), b.real(0), in[0]);
      });
    }
  }
  return true;
}

bool decompose_indexed_matmul(Graph& graph, const Node& node) {
  View x = node.inputs[0];
  const View& weights = node.inputs[1];
  View indices = node.inputs[2];
  const View& y = node.outputs[0];
  const int64_t choices = x.shape[1].factor;
  if (choices > 0 && x.strides[1] == 0) {
    multiply_by_all(graph, places_of(x, 1, 0, 1), weights, indices, y);
    return true;
  }
  const double products = graph.traffic(y) * static_cast<double>(weights.shape[0].factor);
  if (products <= kMostProductBytes) {
    multiply_by_all(graph, x, weights, indices, y);
    return true;
  }
  for (View* view : {&x, &indices}) {
    if (!view->strides[1].constant()) {
      *view = copy_into(graph, graph.temporary(graph[*view].type, view->shape), *view);
    }
  }
  for (int64_t choice = 0; choice < choices; ++choice) {
    multiply_by_all(graph, places_of(x, 1, choice, 1), weights, places_of(indices, 1, choice, 1),
                    places_of(y, 1, choice, 1));
  }
  return true;
}

void add_expert_ops(std::vector<Op>& ops) {
  ops.push_back({"top_k", 1, 1, {"count"}, top_k_op});
  // For streams, whose ops have one result.
  ops.push_back(
      {"top_k_values", 1, 1, {"count"}, [](const Call& call) { return top_k_op(call)[0]; }});
  ops.push_back(
      {"top_k_indices", 1, 1, {"count"}, [](const Call& call) { return top_k_op(call)[1]; }});
  ops.push_back({"indexed_matmul", 3, 3, {}, indexed_matmul_op});
}

}  // namespace tenon::core
