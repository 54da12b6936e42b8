#include "exec/placement.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "graph/ops.hpp"
#include "graph/portable.hpp"
#include "graph/request.hpp"
#include "tenon/abi/program.h"

namespace tenon::core {
namespace {

class Placer {
 public:
  Placer(Graph& graph, Context& context) : graph_(graph), context_(context) {}

  void place(Node node) {
    const sdk::Request request = request_of(graph_, node).request;
    const Proposal proposal = propose(node, request);
    if (proposal.accepted()) {
      placed.push_back(std::move(node));
      return;
    }
    const std::string reason =
        text(context_.device().id(), " declined ", sdk::op_name(node.op), ": ", proposal.reason);
    // These programs decode only what they read, and keep no decoded copy.
    const bool decodes = node.op == TENON_OP_DEQUANTIZE ||
                         (node.op == TENON_OP_GATHER && graph_[node.inputs[0]].scheme);
    if (!(decodes && add_accepted_program(node)) && !decompose(graph_, node) &&
        !add_accepted_program(node)) {
      node.reason = reason;
      move_away(std::move(node), request);
      return;
    }
    for (Node& part : std::exchange(graph_.nodes, {})) {
      part.label =
          node.op == TENON_OP_MATMUL && part.op == TENON_OP_DEQUANTIZE ? "dequantize" : node.label;
      part.block = node.block;
      part.reason = node.reason.empty() ? reason : node.reason;
      place(std::move(part));
    }
  }

  std::vector<Node> placed;

 private:
  Proposal propose(const Node& node, const sdk::Request& request) const {
    const Settings& settings = context_.runtime().settings();
    if (node.op != TENON_OP_PROGRAM && !settings.native_kernels) {
      return {.reason = "native kernels are switched off"};
    }
    if (node.op == TENON_OP_MATMUL && settings.strategy == Strategy::Naive &&
        (graph_[node.inputs[0]].scheme || graph_[node.inputs[1]].scheme)) {
      return {.reason = "the naive strategy dequantizes first"};
    }
    return context_.device().propose(request);
  }

  /// Adds nothing unless the device takes all of the node's portable programs.
  bool add_accepted_program(const Node& node) {
    const Device& device = context_.device();
    const size_t storage_count = graph_.storages.size();
    if (add_portable_program(graph_, node, device.features()) &&
        std::ranges::all_of(graph_.nodes, [&](const Node& part) {
          return device.propose(request_of(graph_, part).request).accepted();
        })) {
      return true;
    }
    graph_.nodes.clear();
    graph_.storages.resize(storage_count);
    return false;
  }

  size_t find_device(const Node& node, const sdk::Request& request) {
    if (context_.runtime().settings().strict) {
      fail(TENON_DECLINED, node.label, " cannot run in strict mode: ", node.reason);
    }
    for (const size_t number : context_.other_devices()) {
      if (context_.device(number).propose(request).accepted()) {
        return number;
      }
    }
    fail(TENON_DECLINED, "no device can run ", node.label, ": ", node.reason);
  }

  /// The storage's twin on another device. A constant has one for all its uses there.
  StorageId mirror(StorageId id, size_t device, const std::map<StorageId, StorageId>& twins) {
    Storage twin = graph_.storages[id];
    for (StorageId& part : twin.parts) {
      part = part == kNone ? kNone : twins.at(part);
    }
    const bool constant = twin.kind == Storage::Kind::Constant;
    if (const auto known = constants_.find({id, device}); known != constants_.end()) {
      return known->second;
    }
    twin.kind = constant ? twin.kind : Storage::Kind::Temporary;
    twin.device = device;
    const StorageId made = graph_.add(std::move(twin)).storage;
    if (constant) {
      constants_[{id, device}] = made;
    }
    return made;
  }

  void transfer(StorageId from, StorageId to, const Node& node) {
    placed.push_back({.inputs = {graph_.whole(from)},
                      .outputs = {graph_.whole(to)},
                      .reason = node.reason,
                      .device = graph_.storages[to].device});
  }

  void move_away(Node node, const sdk::Request& request) {
    node.device = find_device(node, request);
    const std::string notice =
        text(node.label, " runs on ", context_.device(node.device).id(), ": ", node.reason);
    if (noticed_.insert(notice).second) {
      context_.runtime().log().write(TENON_LOG_WARNING, notice);
    }
    std::map<StorageId, StorageId> twins;
    std::map<StorageId, StorageId> results;
    for (std::vector<View>* views : {&node.inputs, &node.outputs}) {
      const bool writes = views == &node.outputs;
      for (View& view : *views) {
        if (!view) {
          continue;
        }
        const bool overwritten = writes && node.op != TENON_OP_SCATTER &&
                                 node.op != TENON_OP_PROGRAM && view == graph_.whole(view.storage);
        // A quantized storage comes after its parts.
        std::vector<StorageId> touched;
        graph_.each_storage({&view, 1}, [&](StorageId id) { touched.insert(touched.begin(), id); });
        for (const StorageId id : touched) {
          const bool moves =
              !graph_.storages[id].scheme && graph_.storages[id].kind != Storage::Kind::Constant;
          if (!twins.contains(id)) {
            const StorageId twin = mirror(id, node.device, twins);
            twins[id] = twin;
            if (moves && !overwritten) {
              transfer(id, twin, node);
            }
          }
          if (moves && writes) {
            results[id] = twins[id];
          }
        }
        view.storage = twins[view.storage];
      }
    }
    placed.push_back(node);
    for (const auto& [original, twin] : results) {
      transfer(twin, original, node);
    }
  }

  Graph& graph_;
  Context& context_;
  std::map<std::pair<StorageId, size_t>, StorageId> constants_;
  std::set<std::string> noticed_;
};

}  // namespace

void place(Graph& graph, Context& context) {
  Placer placer(graph, context);
  for (Node& node : std::exchange(graph.nodes, {})) {
    placer.place(std::move(node));
  }
  graph.nodes = std::move(placer.placed);
}

}  // namespace tenon::core
