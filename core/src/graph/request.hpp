// Nodes of a graph, as a request to a plugin.
#pragma once

#include <functional>

#include "graph/graph.hpp"

namespace tenon::core {

/// A request, and what its operands and symbols are in the graph.
struct GraphRequest {
  sdk::Request request;
  std::vector<View> operands;
  std::vector<int64_t> symbols;
};

/// `is_internal` says which of the storages that the nodes write need no memory. Returns nothing if
/// the nodes overlap in memory in a way that a request cannot state.
std::optional<GraphRequest> request_of(const Graph& graph, std::span<const Node> nodes,
                                       const std::function<bool(StorageId)>& is_internal);
GraphRequest request_of(const Graph& graph, const Node& node);

}  // namespace tenon::core
