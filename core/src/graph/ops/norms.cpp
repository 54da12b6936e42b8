// The ops that normalize a row: RMS norm, layer norm and softmax.
#include <cmath>

#include "graph/ops.hpp"

namespace tenon::core {
namespace {

using sdk::Term;

View row_op(const Call& call, TenonOp op) {
  Graph& graph = call.graph;
  Node node{op};
  for (const View& input : call.inputs) {
    node.inputs.push_back(plain(graph, input));
  }
  if (op != TENON_OP_SOFTMAX) {
    node.attributes[TENON_ATTRIBUTE_EPSILON].real = call.real("epsilon", 1e-5);
  }
  // Two axes are what a matmul takes, so that form lets the two fuse.
  View& x = node.inputs[0];
  const Dims shape = x.shape;
  require(!shape.empty(), "it needs an axis");
  const Dim rows = graph.symbols.product(std::span(shape).first(shape.size() - 1));
  x = reshaped(graph.symbols, x, {rows, shape.back()}).value_or(x);
  node.outputs = {graph.temporary(graph[x].type, x.shape)};
  return reshape(graph, graph.add(std::move(node)), shape);
}

View map_f32(Graph& graph, std::vector<View> inputs, const Body& body) {
  const View result = graph.temporary(TENON_TYPE_F32, inputs[0].shape);
  return map_into(graph, {result}, std::move(inputs), body);
}

View row_sum(Graph& graph, const View& x) {
  return reduce(graph, TENON_REDUCE_SUM, x, TENON_TYPE_F32);
}

}  // namespace

bool decompose_norm(Graph& graph, const Node& node) {
  View x = node.inputs[0];
  const auto mean = [&](sdk::ExpressionBuilder& b, Term sum) {
    return sum / cast(size_term(b, x.size(-1)), TENON_TYPE_F32);
  };
  if (node.op == TENON_OP_LAYER_NORM) {
    x = map_f32(graph, {x, row_sum(graph, x)},
                [&](auto& b, const Terms& in) { return Terms{in[0] - mean(b, in[1])}; });
  }
  const View squares =
      map_f32(graph, {x}, [](auto&, const Terms& in) { return Terms{in[0] * in[0]}; });
  std::vector<View> inputs{x, row_sum(graph, squares)};
  for (const size_t number : {1, 2}) {
    if (node.input(number)) {
      inputs.push_back(node.input(number));
    }
  }
  map_into(graph, node.outputs, inputs, [&](sdk::ExpressionBuilder& b, const Terms& in) {
    Term y = in[0] *
             apply(TENON_IR_RSQRT, mean(b, in[1]) + node.attribute(TENON_ATTRIBUTE_EPSILON).real);
    y = node.input(1) ? y * in[2] : y;
    return Terms{node.input(2) ? y + in.back() : y};
  });
  return true;
}

bool decompose_softmax(Graph& graph, const Node& node) {
  const View& x = node.inputs[0];
  const View top = reduce(graph, TENON_REDUCE_MAXIMUM, x, TENON_TYPE_F32);
  const View weights = map_f32(graph, {x, top}, [](sdk::ExpressionBuilder& b, const Terms& in) {
    return Terms{select(equal(in[0], -INFINITY), b.real(0), apply(TENON_IR_EXP, in[0] - in[1]))};
  });
  map_into(graph, node.outputs, {weights, row_sum(graph, weights)}, [](auto&, const Terms& in) {
    return Terms{select(equal(in[1], 0), in[0], in[0] / in[1])};
  });
  return true;
}

void add_norm_ops(std::vector<Op>& ops) {
  ops.push_back({"rms_norm", 1, 2, {"epsilon"}, [](const Call& call) {
                   return row_op(call, TENON_OP_RMS_NORM);
                 }});
  ops.push_back({"layer_norm", 1, 3, {"epsilon"}, [](const Call& call) {
                   return row_op(call, TENON_OP_LAYER_NORM);
                 }});
  ops.push_back(
      {"softmax", 1, 1, {}, [](const Call& call) { return row_op(call, TENON_OP_SOFTMAX); }});
}

}  // namespace tenon::core
