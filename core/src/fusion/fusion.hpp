// Fusion: from a graph's nodes to the requests that its devices will run.
#pragma once

#include "fusion/order.hpp"
#include "graph/request.hpp"

namespace tenon::core {

/// Nodes that run as one launch.
struct Group {
  std::vector<Node> nodes;
  GraphRequest request;  // empty for a transfer
  std::string reason;    // why it is not part of something larger, or not on the first device
};

/// Returns why a device declines a request, or nothing if it accepts it.
using Objection = std::function<std::optional<std::string>(size_t device, const sdk::Request&)>;

/// Joins each chain of MAPs into one MAP.
void merge_maps(Graph& graph, const Objection& objection);
/// Groups the graph's nodes, in an order in which they can run. Without `fuse`, each is alone.
std::vector<Group> form_groups(Graph& graph, const Objection& objection, bool fuse);

/// The same MAP over another shape of as many elements, if its views and its expression allow it.
std::optional<Node> reshaped_map(Graph& graph, Node map, const Dims& shape);

/// The members of a group that might be formed. A MAP among them may have another shape than in
/// the graph.
using Members = std::map<NodeId, Node>;

/// What a pattern sees.
struct Scope {
  Graph& graph;
  const Order& order;
  const std::vector<bool>& taken;
};

/// Each pattern gives the groups that it finds around an anchor, the best first.
std::vector<Members> matmul_pattern(const Scope& scope, NodeId anchor);
std::vector<Members> row_pattern(const Scope& scope, NodeId anchor);

}  // namespace tenon::core
