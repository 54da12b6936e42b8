// Reductions along one axis.
#include "graph/ops.hpp"

namespace tenon::core {
namespace {

View reduction_op(const Call& call, TenonReduction kind, bool mean) {
  Graph& graph = call.graph;
  const int rank = call.inputs[0].rank();
  const int axis = call.axis(rank, -1);
  View x = with_axis_moved(plain(graph, call.inputs[0]), axis, rank - 1);
  x = reducible(graph, x);
  const TenonType type = graph[x].type;
  require(!mean || !sdk::is_index(type), "it takes floats");
  TenonType reduced = mean ? sdk::compute_type(type) : type;
  if (kind >= TENON_REDUCE_ARG_MAXIMUM) {
    reduced = graph.symbols.largest(x.size(-1)) > INT32_MAX ? TENON_TYPE_I64 : TENON_TYPE_I32;
  }
  View y = reduce(graph, kind, x, reduced);
  if (mean) {
    y = map_into(graph, {graph.temporary(type, y.shape)}, {y},
                 [&](sdk::ExpressionBuilder& b, const Terms& sum) {
                   return Terms{sum[0] / cast(size_term(b, x.size(-1)), reduced)};
                 });
  }
  if (call.integer("keep_axis", 0) != 0) {
    return with_axis_moved(y, rank - 1, axis);
  }
  y.shape.pop_back();
  y.strides.pop_back();
  return y;
}

}  // namespace

View reducible(Graph& graph, const View& x) {
  const TenonType type = graph[x].type;
  if (sdk::is_float(type) || sdk::is_index(type) || type == TENON_TYPE_F64) {
    return plain(graph, x);
  }
  View wide = converted(graph, x, sdk::is_fp8(type) ? TENON_TYPE_F32 : TENON_TYPE_I32);
  graph.storages[wide.storage].may_grow = true;  // so that the sums of constants are constants
  return wide;
}

View reduce(Graph& graph, TenonReduction kind, const View& x, TenonType type) {
  Dims shape = x.shape;
  shape.back() = 1;
  return graph.add({TENON_OP_REDUCE,
                    {x},
                    {graph.temporary(type, shape)},
                    {{TENON_ATTRIBUTE_REDUCTION, {kind}}}});
}

bool decompose_reduce(Graph& graph, const Node& node) {
  const TenonType from = graph[node.inputs[0]].type;
  const TenonType to = sdk::compute_type(graph[node.outputs[0]].type);
  if (!sdk::is_float(from) || (from == TENON_TYPE_F32 && to == graph[node.outputs[0]].type)) {
    return false;
  }
  const auto kind = static_cast<TenonReduction>(node.attribute(TENON_ATTRIBUTE_REDUCTION).integer);
  copy_into(graph, node.outputs[0],
            reduce(graph, kind, converted(graph, node.inputs[0], TENON_TYPE_F32), to));
  return true;
}

void add_reduction_ops(std::vector<Op>& ops) {
  const auto add = [&](std::string_view name, TenonReduction kind, bool mean = false) {
    ops.push_back({name, 1, 1, {"axis", "keep_axis"}, [=](const Call& call) {
                     return reduction_op(call, kind, mean);
                   }});
  };
  add("sum", TENON_REDUCE_SUM);
  add("mean", TENON_REDUCE_SUM, true);
  add("product", TENON_REDUCE_PRODUCT);
  add("max", TENON_REDUCE_MAXIMUM);
  add("min", TENON_REDUCE_MINIMUM);
  add("argmax", TENON_REDUCE_ARG_MAXIMUM);
  add("argmin", TENON_REDUCE_ARG_MINIMUM);
}

}  // namespace tenon::core
