// Fusion: from a graph's nodes to the requests that its devices will run.
#pragma once

#include "fusion/passes.hpp"
#include "graph/request.hpp"

namespace tenon::core {

/// Nodes that run as one launch.
struct Group {
  std::vector<Node> nodes;
  GraphRequest request;  // empty for a transfer
  std::string reason;    // why it stepped down the ladder
  std::string apart{};   // why it is not fused with what it reads

  static Group of(const Graph& graph, Node node);
  /// The labels of its nodes, between spaces.
  std::string ops() const;
};

/// It bounds a kernel's arguments.
constexpr size_t kMostOperands = 12;

constexpr bool is_row_op(TenonOp op) {
  return op == TENON_OP_REDUCE || op == TENON_OP_RMS_NORM || op == TENON_OP_LAYER_NORM ||
         op == TENON_OP_SOFTMAX;
}

/// Returns why a device declines a request, or nothing if it accepts it.
using Objection = std::function<std::optional<std::string>(size_t device, const sdk::Request&)>;

/// Each joins chains of MAPs into one MAP, and returns the number of nodes that went.
uint64_t merge_through_views(Graph& graph, const Objection& objection);
uint64_t merge_maps(Graph& graph, const Objection& objection);
/// Structural fusion, and the sort after it. It takes the graph's nodes, and returns their groups
/// in an order in which they can run.
std::vector<Group> form_groups(Graph& graph, const Objection& objection,
                               const FusionSettings& settings, Transforms& transforms);
/// For each group, the earlier ones that it must wait for.
std::vector<std::vector<NodeId>> dependencies_of(Graph& graph, std::span<const Group> groups);

/// The same MAP over another shape of as many elements, if its views and its expression allow it.
std::optional<Node> reshaped_map(Graph& graph, Node map, const Dims& shape);

/// What a pattern sees.
struct Scope {
  Graph& graph;
  const Order& order;
  const std::vector<bool>& taken;
};

/// Each pattern gives the groups that it finds around an anchor. The cost model picks one.
std::vector<Members> matmul_pattern(const Scope& scope, NodeId anchor);
std::vector<Members> row_pattern(const Scope& scope, NodeId anchor);
std::vector<Members> epilogue_pattern(const Scope& scope, NodeId anchor);
std::vector<Members> heads_pattern(const Scope& scope, NodeId anchor);
std::vector<Members> top_k_pattern(const Scope& scope, NodeId anchor);

}  // namespace tenon::core
