#include "exec/sparse_spans.hpp"

#include <algorithm>
#include <set>

namespace tenon::core {
namespace {

/// A smaller table is not worth the two transfers of its gather.
constexpr double kLeastTableBytes = 1 << 24;

/// Whether a node may lie between or behind the matmuls of one choice of experts.
bool is_light(const Graph& graph, const Node& node) {
  bool touches_state = false;
  for (const std::vector<View>* views : {&node.inputs, &node.outputs}) {
    graph.each_storage(*views, [&](StorageId id) {
      touches_state = touches_state || graph.storages[id].kind == Storage::Kind::State;
    });
  }
  constexpr std::array<TenonOp, 4> kLight{TENON_OP_MAP, TENON_OP_GATHER, TENON_OP_REDUCE,
                                          TENON_OP_SOFTMAX};
  return !touches_state && std::ranges::count(kLight, node.op) > 0;
}

/// The matmuls that share their indices, and the sum over the chosen experts if one follows: its
/// result is several times smaller than theirs, and is all that has to travel.
NodeSpan span_of_experts(const Graph& graph, size_t first) {
  const StorageId indices = graph.nodes[first].inputs[2].storage;
  NodeSpan span{first, first + 1};
  std::set<StorageId> unsummed{graph.nodes[first].outputs[0].storage};
  for (size_t i = first + 1; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const bool multiplies = reads_experts(graph, node) && node.inputs[2].storage == indices;
    if (!multiplies && !is_light(graph, node)) {
      break;
    }
    const bool follows = std::ranges::any_of(
        node.inputs, [&](const View& input) { return unsummed.contains(input.storage); });
    const bool sums = follows && node.op == TENON_OP_REDUCE;
    span.end = multiplies || sums ? i + 1 : span.end;
    if (multiplies || (follows && !sums)) {
      graph.each_storage(node.outputs, [&](StorageId id) { unsummed.insert(id); });
    }
  }
  return span;
}

}  // namespace

bool reads_experts(const Graph& graph, const Node& node) {
  return node.op == TENON_OP_INDEXED_MATMUL &&
         graph[node.inputs[1]].kind == Storage::Kind::Constant;
}

std::vector<NodeSpan> sparse_spans(const Graph& graph) {
  std::vector<NodeSpan> tables;
  std::vector<NodeSpan> experts;
  for (size_t i = 0; i < graph.nodes.size();) {
    const Node& node = graph.nodes[i];
    if (reads_experts(graph, node)) {
      i = experts.emplace_back(span_of_experts(graph, i)).end;
      continue;
    }
    if (node.op == TENON_OP_GATHER && is_light(graph, node) &&
        graph[node.inputs[0]].kind == Storage::Kind::Constant &&
        graph.traffic(node.inputs[0]) >= kLeastTableBytes) {
      tables.push_back({i, i + 1});
    }
    ++i;
  }
  if (experts.empty()) {
    return {};
  }
  tables.insert(tables.end(), experts.begin(), experts.end());
  return tables;
}

}  // namespace tenon::core
