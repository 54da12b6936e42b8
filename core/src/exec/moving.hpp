// Moving nodes to another device, which gets a twin of each storage that they touch.
#pragma once

#include <functional>

#include "graph/graph.hpp"

namespace tenon::core {

class Mover {
 public:
  explicit Mover(Graph& graph) : graph_(graph) {}

  /// Returns the nodes on `device`, with a transfer before the first use of each twin, and at the
  /// end one for each result that `is_wanted`. A storage that is there already has no twin.
  std::vector<Node> move(std::vector<Node> nodes, size_t device,
                         const std::function<bool(StorageId)>& is_wanted);

 private:
  using Twins = std::map<StorageId, StorageId>;

  StorageId mirror(StorageId id, size_t device, const Twins& twins);
  Node transfer(StorageId from, StorageId to, const std::string& reason);

  Graph& graph_;
  std::map<std::pair<StorageId, size_t>, StorageId> constants_;  // one twin serves all uses
};

/// Lets a value that is made and used on another device stay there: it may not fit on this one.
void drop_round_trips(Graph& graph);

}  // namespace tenon::core
