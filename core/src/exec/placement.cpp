#include "exec/placement.hpp"

#include <algorithm>
#include <utility>

#include "exec/moving.hpp"
#include "graph/ops.hpp"
#include "graph/portable.hpp"
#include "graph/request.hpp"
#include "tenon/abi/program.h"

namespace tenon::core {
namespace {

class Placer {
 public:
  Placer(Graph& graph, Context& context) : graph_(graph), context_(context), mover_(graph) {}

  void place(Node node) {
    if (node.op == kTransfer) {
      placed.push_back(std::move(node));
      return;
    }
    const sdk::Request request = request_of(graph_, node).request;
    const Proposal proposal = propose(node, request);
    if (proposal.accepted()) {
      placed.push_back(std::move(node));
      return;
    }
    const std::string reason = text(context_.device(node.device).id(), " declined ",
                                    sdk::op_name(node.op), ": ", proposal.reason);
    const size_t storage_count = graph_.storages.size();
    // These programs decode only what they read, and keep no decoded copy.
    const bool decodes = node.op == TENON_OP_DEQUANTIZE ||
                         (node.op == TENON_OP_GATHER && graph_[node.inputs[0]].scheme);
    if (!(decodes && add_accepted_program(node)) && !decompose(graph_, node) &&
        !add_accepted_program(node)) {
      node.reason = reason;
      move_away(std::move(node), request);
      return;
    }
    for (Storage& made : std::span(graph_.storages).subspan(storage_count)) {
      made.device = node.device;
    }
    for (Node& part : std::exchange(graph_.nodes, {})) {
      part.device = node.device;
      part.label =
          node.op == TENON_OP_MATMUL && part.op == TENON_OP_DEQUANTIZE ? "dequantize" : node.label;
      part.route = node.route;
      part.block = node.block;
      part.reason = node.reason.empty() ? reason : node.reason;
      place(std::move(part));
    }
  }

  std::vector<Node> placed;
  std::set<std::string> notices;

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
    return context_.device(node.device).propose(request);
  }

  /// Adds nothing unless the device takes all of the node's portable programs.
  bool add_accepted_program(const Node& node) {
    const Device& device = context_.device(node.device);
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

  void move_away(Node node, const sdk::Request& request) {
    const size_t device = find_device(node, request);
    notices.insert(text(node.label, " runs on ", context_.device(device).id(), ": ", node.reason));
    const Route route = node.route;
    for (Node& each : mover_.move({std::move(node)}, device, [](StorageId) { return true; })) {
      each.route = route;
      placed.push_back(std::move(each));
    }
  }

  Graph& graph_;
  Context& context_;
  Mover mover_;
};

}  // namespace

std::set<std::string> place(Graph& graph, Context& context) {
  Placer placer(graph, context);
  for (Node& node : std::exchange(graph.nodes, {})) {
    placer.place(std::move(node));
  }
  graph.nodes = std::move(placer.placed);
  if (!placer.notices.empty()) {
    drop_round_trips(graph);
  }
  return std::move(placer.notices);
}

}  // namespace tenon::core
