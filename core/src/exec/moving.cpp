#include "exec/moving.hpp"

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
                             view == graph_.whole(view.storage);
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

}  // namespace tenon::core
