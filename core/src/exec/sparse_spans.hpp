// Runs of nodes that read only a small share of their constants, and so lose least on a slower
// device: a table's gather, and the indexed matmuls of a mixture of experts.
#pragma once

#include "graph/graph.hpp"

namespace tenon::core {

/// The nodes from `first` up to, and without, `end`.
struct NodeSpan {
  size_t first;
  size_t end;
};

bool reads_experts(const Graph& graph, const Node& node);

/// Tables come before experts, and each kind is in the graph's order. A graph without experts has
/// none. No span touches a state.
std::vector<NodeSpan> sparse_spans(const Graph& graph);

}  // namespace tenon::core
