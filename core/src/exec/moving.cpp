#include "exec/moving.hpp"

#include <algorithm>

#include "tenon/abi/program.h"

namespace tenon::core {

StorageId Mover::mirror(StorageId id, size_t device, const Twins& twins) {
  Storage twin = graph_.storages[id];
  if (twin.device == device) {
    return id;
  }
  if (const auto known = constants_.find({id, device}); known != constants_.end()) {
    return known->second;
  }
  for (StorageId& part : twin.parts) {
    part = part == kNone ? kNone : twins.at(part);
  }
  const bool constant = twin.kind == Storage::Kind::Constant;
  twin.kind = constant ? twin.kind : Storage::Kind::Temporary;
  twin.device = device;
  twin.streamed = false;
  const StorageId made = graph_.add(std::move(twin)).storage;
  if (constant) {
    constants_[{id, device}] = made;
  }
  return made;
}

Node Mover::transfer(StorageId from, StorageId to, const std::string& reason) {
  return {.inputs = {graph_.whole(from)},
          .outputs = {graph_.whole(to)},
          .reason = reason,
          .device = graph_.storages[to].device};
}

std::vector<Node> Mover::move(std::vector<Node> nodes, size_t device,
                              const std::function<bool(StorageId)>& is_wanted) {
  std::vector<Node> moved;
  Twins twins;
  Twins results;
  const auto redirect = [&](const Node& node, View& view, bool writes) {
    const bool overwritten = writes && node.op != TENON_OP_SCATTER && node.op != TENON_OP_PROGRAM &&
                             !sdk::is_recurrence(node.op) && view == graph_.whole(view.storage);
    // A quantized storage comes after its parts.
    std::vector<StorageId> touched;
    graph_.each_storage({&view, 1}, [&](StorageId id) { touched.insert(touched.begin(), id); });
    for (const StorageId id : touched) {
      const bool travels = !graph_.storages[id].scheme && graph_.storages[id].device != device &&
                           graph_.storages[id].kind != Storage::Kind::Constant;
      if (!twins.contains(id)) {
        const StorageId twin = mirror(id, device, twins);
        twins[id] = twin;
        if (travels && !overwritten) {
          moved.push_back(transfer(id, twin, node.reason));
        }
      }
      if (travels && writes && is_wanted(id)) {
        results[id] = twins[id];
      }
    }
    view.storage = twins[view.storage];
  };
  for (Node& node : nodes) {
    node.device = device;
    for (std::vector<View>* views : {&node.inputs, &node.outputs}) {
      for (View& view : *views) {
        if (view) {
          redirect(node, view, views == &node.outputs);
        }
      }
    }
    moved.push_back(std::move(node));
  }
  for (const auto& [original, twin] : results) {
    moved.push_back(transfer(twin, original, moved.back().reason));
  }
  return moved;
}

namespace {

/// For each storage that is only a copy of a copy, the original, if that is on the same device.
std::map<StorageId, StorageId> returned_copies(const Graph& graph) {
  std::vector<size_t> writers(graph.storages.size());
  for (const Node& node : graph.nodes) {
    graph.each_storage(node.outputs, [&](StorageId id) { ++writers[id]; });
  }
  const auto never_changes = [&](StorageId id) {
    return graph.storages[id].kind == Storage::Kind::Temporary && writers[id] == 1;
  };
  std::map<StorageId, StorageId> sources;
  std::map<StorageId, StorageId> originals;
  for (const Node& node : graph.nodes) {
    if (node.op == kTransfer && never_changes(node.inputs[0].storage) &&
        never_changes(node.outputs[0].storage)) {
      const StorageId copy = node.outputs[0].storage;
      const auto earlier = sources.find(node.inputs[0].storage);
      if (earlier != sources.end() && graph.storages[earlier->second].device == node.device) {
        originals[copy] = earlier->second;
      } else {
        sources[copy] = node.inputs[0].storage;
      }
    }
  }
  return originals;
}

}  // namespace

void drop_round_trips(Graph& graph) {
  const std::map<StorageId, StorageId> originals = returned_copies(graph);
  if (originals.empty()) {
    return;
  }
  std::erase_if(graph.nodes, [&](const Node& node) {
    return node.op == kTransfer && originals.contains(node.outputs[0].storage);
  });
  const auto rename = [&](StorageId& id) { id = originals.contains(id) ? originals.at(id) : id; };
  for (Storage& storage : graph.storages) {
    std::ranges::for_each(storage.parts, rename);
  }
  std::vector<bool> read(graph.storages.size());
  for (Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, rename, &View::storage);
    graph.each_storage(node.inputs, [&](StorageId id) { read[id] = true; });
    if (node.op != kTransfer) {
      // What writes a part of a storage keeps the rest.
      graph.each_storage(node.outputs, [&](StorageId id) { read[id] = true; });
    }
  }
  std::erase_if(graph.nodes, [&](const Node& node) {
    return node.op == kTransfer && !read[node.outputs[0].storage] &&
           graph[node.outputs[0]].kind == Storage::Kind::Temporary;
  });
}

}  // namespace tenon::core
