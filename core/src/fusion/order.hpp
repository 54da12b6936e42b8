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

/// A list of nodes for each number from 0, all in one array.
class NodeLists {
 public:
  /// A list's number, and a node for it.
  using Entry = std::pair<int32_t, NodeId>;

  NodeLists() = default;
  /// Each list has its nodes in the order of `entries`.
  NodeLists(size_t count, std::span<const Entry> entries);

  std::span<const NodeId> operator[](int32_t list) const {
    return std::span(nodes_).subspan(starts_[list], starts_[list + 1] - starts_[list]);
  }

 private:
  std::vector<uint32_t> starts_;
  std::vector<NodeId> nodes_;
};

/// Each node has a position, and positions always respect every hazard. A group can be formed only
/// if one position lies after all that it waits for and before all that waits for it, so forming
/// groups never makes a cycle.
class Order {
 public:
  explicit Order(const Graph& graph);

  std::span<const NodeId> readers(StorageId storage) const { return readers_[storage]; }
  /// The nodes that must run before one, in the order of its operands.
  std::span<const NodeId> before(NodeId node) const { return before_[node]; }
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
  NodeLists readers_;
  NodeLists writers_;
  NodeLists before_;
  NodeLists after_;
  std::vector<double> positions_;
};

}  // namespace tenon::core
