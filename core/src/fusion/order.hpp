// Who reads and writes each storage, and an order of the nodes in which groups can be formed.
#pragma once

#include "graph/graph.hpp"

namespace tenon::core {

using NodeId = int32_t;

/// Each node has a position, and positions always respect every hazard. A group can be formed only
/// if one position lies after all that it waits for and before all that waits for it, so forming
/// groups never makes a cycle.
class Order {
 public:
  explicit Order(const Graph& graph);

  const std::vector<NodeId>& readers(StorageId storage) const { return readers_[storage]; }
  /// The one node that writes a temporary or an output, or kNone.
  NodeId only_writer(StorageId storage) const;
  /// Whether something other than these nodes needs what a storage holds.
  bool escapes(StorageId storage, std::span<const NodeId> members) const;

  /// The position at which the nodes could run as one.
  std::optional<double> place(std::span<const NodeId> members) const;
  void move(std::span<const NodeId> members, double position);
  double position(NodeId node) const { return positions_[node]; }

 private:
  const Graph& graph_;
  std::vector<std::vector<NodeId>> readers_;
  std::vector<std::vector<NodeId>> writers_;
  std::vector<std::vector<NodeId>> before_;
  std::vector<std::vector<NodeId>> after_;
  std::vector<double> positions_;
};

}  // namespace tenon::core
