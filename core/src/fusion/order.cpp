#include "fusion/order.hpp"

#include <algorithm>

namespace tenon::core {

std::vector<NodeId> ids_of(const Members& members) {
  std::vector<NodeId> ids;
  std::ranges::transform(members, std::back_inserter(ids), &Members::value_type::first);
  return ids;
}

bool Liveness::needs(const Node& node) const {
  bool needed = false;
  graph_.each_storage(node.outputs, [&](StorageId id) {
    needed = needed || read_[id] || graph_.storages[id].kind != Storage::Kind::Temporary;
  });
  return needed;
}

void Liveness::keep(const Node& node) {
  graph_.each_storage(node.inputs, [&](StorageId id) { read_[id] = true; });
}

Order::Order(const Graph& graph)
    : graph_(graph),
      readers_(graph.storages.size()),
      writers_(graph.storages.size()),
      before_(graph.nodes.size()),
      after_(graph.nodes.size()) {
  std::vector<size_t> readers_at_last_write(graph.storages.size());
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const auto wait_for = [&](NodeId earlier) {
      if (earlier != id) {
        before_[id].push_back(earlier);
        after_[earlier].push_back(id);
      }
    };
    const auto touch = [&](StorageId storage, std::vector<NodeId>& list) {
      if (!writers_[storage].empty()) {
        wait_for(writers_[storage].back());
      }
      if (list.empty() || list.back() != id) {
        list.push_back(id);
      }
    };
    graph.each_storage(graph.nodes[id].inputs,
                       [&](StorageId input) { touch(input, readers_[input]); });
    graph.each_storage(graph.nodes[id].outputs, [&](StorageId output) {
      touch(output, writers_[output]);
      for (size_t& seen = readers_at_last_write[output]; seen < readers_[output].size(); ++seen) {
        wait_for(readers_[output][seen]);
      }
    });
    positions_.push_back(id);
  }
}

NodeId Order::only_writer(StorageId storage) const {
  const bool is_state = graph_.storages[storage].kind == Storage::Kind::State;
  return writers_[storage].size() == 1 && !is_state ? writers_[storage][0] : kNone;
}

bool Order::escapes(StorageId storage, std::span<const NodeId> members) const {
  return graph_.storages[storage].kind != Storage::Kind::Temporary ||
         only_writer(storage) == kNone || readers_[storage].empty() ||
         std::ranges::any_of(readers_[storage],
                             [&](NodeId id) { return std::ranges::count(members, id) == 0; });
}

std::optional<double> Order::place(std::span<const NodeId> members) const {
  double earliest = -1;
  auto latest = static_cast<double>(positions_.size());
  double own = earliest;
  for (const NodeId member : members) {
    own = std::max(own, positions_[member]);
    for (const NodeId other : before_[member]) {
      earliest =
          std::ranges::count(members, other) > 0 ? earliest : std::max(earliest, positions_[other]);
    }
    for (const NodeId other : after_[member]) {
      latest =
          std::ranges::count(members, other) > 0 ? latest : std::min(latest, positions_[other]);
    }
  }
  const double position = own < latest ? own : std::max((earliest + latest) / 2, latest - 0.5);
  return earliest < position && position < latest ? std::optional(position) : std::nullopt;
}

void Order::move(std::span<const NodeId> members, double position) {
  for (const NodeId member : members) {
    positions_[member] = position;
  }
}

}  // namespace tenon::core
