#include "fusion/order.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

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
  read_.resize(graph_.storages.size());
  graph_.each_storage(node.inputs, [&](StorageId id) { read_[id] = true; });
}

NodeLists::NodeLists(size_t count, std::span<const Entry> entries)
    : starts_(count + 2), nodes_(entries.size()) {
  // A list's start is first kept one place too high. Filling the list makes it the next one's.
  for (const auto& [list, node] : entries) {
    ++starts_[list + 2];
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (const auto& [list, node] : entries) {
    nodes_[starts_[list + 1]++] = node;
  }
}

Order::Order(const Graph& graph) : graph_(graph), positions_(graph.nodes.size()) {
  struct History {
    NodeId writer = kNone;
    NodeId reader = kNone;
    int32_t open_read = kNone;  // the last of `reads` that no write has followed
  };
  std::vector<History> histories(graph.storages.size());
  std::vector<NodeLists::Entry> reads;
  std::vector<int32_t> earlier_open_read;  // for each of `reads`
  std::vector<NodeLists::Entry> writes;
  std::vector<NodeLists::Entry> waits;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const auto wait_for = [&](NodeId earlier) {
      if (earlier != kNone && earlier != id) {
        waits.emplace_back(id, earlier);
      }
    };
    graph.each_storage(graph.nodes[id].inputs, [&](StorageId input) {
      History& history = histories[input];
      wait_for(history.writer);
      if (std::exchange(history.reader, id) != id) {
        earlier_open_read.push_back(history.open_read);
        history.open_read = static_cast<int32_t>(reads.size());
        reads.emplace_back(input, id);
      }
    });
    graph.each_storage(graph.nodes[id].outputs, [&](StorageId output) {
      History& history = histories[output];
      wait_for(history.writer);
      if (std::exchange(history.writer, id) != id) {
        writes.emplace_back(output, id);
      }
      const auto first = std::ssize(waits);
      for (int32_t& read = history.open_read; read != kNone; read = earlier_open_read[read]) {
        wait_for(reads[read].second);
      }
      std::reverse(waits.begin() + first, waits.end());
    });
  }
  readers_ = {graph.storages.size(), reads};
  writers_ = {graph.storages.size(), writes};
  before_ = {graph.nodes.size(), waits};
  for (auto& [later, earlier] : waits) {
    std::swap(later, earlier);
  }
  after_ = {graph.nodes.size(), waits};
  std::iota(positions_.begin(), positions_.end(), 0.0);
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
