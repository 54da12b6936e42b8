// f16 ends at 65,504, so a square or a sum may overflow on the way to a result that f16 holds.
#include <algorithm>

#include "fusion/fusion.hpp"
#include "graph/ops.hpp"

namespace tenon::core {
namespace {

/// The least magnitude that rounds to f16's infinity.
constexpr double kOverflows = 65520;

bool may_grow(const Node& node) {
  if (node.op == TENON_OP_REDUCE) {
    return node.attribute(TENON_ATTRIBUTE_REDUCTION).integer <= TENON_REDUCE_PRODUCT;
  }
  constexpr std::array kGrowing{TENON_IR_ADD,    TENON_IR_SUBTRACT, TENON_IR_MULTIPLY,
                                TENON_IR_DIVIDE, TENON_IR_EXP,      TENON_IR_POW};
  return node.op == TENON_OP_MATMUL || node.op == TENON_OP_INDEXED_MATMUL ||
         node.op == TENON_OP_CONVOLUTION ||
         (node.op == TENON_OP_MAP && std::ranges::any_of(kGrowing, [&](TenonOpcode each) {
            return node.expression.uses(each);
          }));
}

/// A matmul, or attention, is left the 16-bit operands that its fast kernels need.
bool takes_f32(const Node& node) { return node.op == TENON_OP_MAP || is_row_op(node.op); }

/// Rounds as f16 does, wherever that stays finite.
sdk::Expression rounded_within_range(const Graph& graph, const Node& map) {
  sdk::ExpressionBuilder builder;
  Terms inputs;
  for (const View& view : map.inputs) {
    inputs.push_back(builder.input(std::ssize(inputs), graph[view].type));
  }
  const sdk::Term exact = builder.splice(map.expression, inputs)[0];
  return builder.finish(
      {select(apply(TENON_IR_ABS, exact) < kOverflows, narrow(exact, TENON_TYPE_F16), exact)});
}

}  // namespace

void widen_intermediates(Graph& graph) {
  if (std::ranges::none_of(graph.nodes, [&](const Node& node) {
        return graph[node.outputs[0]].type == TENON_TYPE_F16 && may_grow(node);
      })) {
    return;
  }
  const Order order(graph);
  std::vector<StorageId> wide(graph.storages.size(), kNone);
  std::vector<Node> given = std::exchange(graph.nodes, {});
  std::vector<bool> wide_readers(given.size());
  std::transform(given.begin(), given.end(), wide_readers.begin(), takes_f32);
  for (Node& node : given) {
    bool grows = may_grow(node);
    for (View& input : node.inputs) {
      if (input && wide[input.storage] != kNone) {
        input.storage = wide[input.storage];
        grows = true;
      }
    }
    const View narrow = node.outputs[0];
    const std::span<const NodeId> readers = order.readers(narrow.storage);
    if (!grows || graph[narrow].type != TENON_TYPE_F16 || node.outputs.size() > 1 ||
        order.only_writer(narrow.storage) == kNone || readers.empty() ||
        !std::ranges::all_of(readers, [&](NodeId id) { return wide_readers[id]; })) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    if (node.op == TENON_OP_MAP) {
      node.expression = rounded_within_range(graph, node);
    }
    wide[narrow.storage] = graph.temporary(TENON_TYPE_F32, graph[narrow].shape).storage;
    node.outputs[0].storage = wide[narrow.storage];
    graph.nodes.push_back(node);
    if (graph[narrow].kind == Storage::Kind::Output) {
      copy_into(graph, narrow, node.outputs[0]);
      graph.nodes.back().block = node.block;
    }
  }
}

}  // namespace tenon::core
