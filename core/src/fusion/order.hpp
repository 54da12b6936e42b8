// Who reads and writes each storage, and an order of the nodes in which groups can be formed.
#pragma once

#include "graph/graph.hpp"

namespace tenon::core {

using NodeId = int32_t;

/// The members of a group that might be formed. A MAP among them may have another shape than in
/// the graph.
using Members = std::map<NodeId, Node>;

std::vector<NodeId> ids_of(const Members& members);

/// Follows what is needed, from a graph's last node to its first.
class Liveness {
 public:
  explicit Liveness(const Graph& graph) : graph_(graph), read_(graph.storages.size()) {}

  bool needs(const Node& node) const;
  void keep(const Node& node);

 private:
  const Graph& graph_;
  std::vector<bool> read_;
};

/// Each node has a position, and positions always respect every hazard. A group can be formed only
/// if one position lies after all that it waits for and before all that waits for it, so forming
/// groups never makes a cycle.
class Order {
 public:
  explicit Order(const Graph& graph);

  const std::vector<NodeId>& readers(StorageId storage) const { return readers_[storage]; }
  /// The nodes that must run before one, in the order of its operands.
  const std::vector<NodeId>& before(NodeId node) const { return before_[node]; }
  bool is_last(NodeId node) const { return after_[node].empty(); }
  NodeId last_writer(StorageId storage) const {
    return writers_[storage].empty() ? kNone : writers_[storage].back();
  }
  size_t writer_count(StorageId storage) const { return writers_[storage].size(); }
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
