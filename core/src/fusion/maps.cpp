// Element-wise chains.
#include <algorithm>
#include <numeric>

#include "fusion/fusion.hpp"

namespace tenon::core {
namespace {

/// It bounds a kernel's registers, and keeps the pass linear in the graph's size.
constexpr size_t kMostMaps = 32;

/// MAPs of one shape that run as one.
struct Chain {
  Members members;
  Node merged;
};

/// One MAP that computes them all, and stores only what others need. Nothing if a member reads an
/// earlier one's result at other elements.
std::optional<Node> splice(const Graph& graph, const Order& order, const Members& members) {
  const std::vector<NodeId> ids = ids_of(members);
  Node merged{.op = TENON_OP_MAP,
              .device = members.begin()->second.device,
              .block = members.begin()->second.block};
  sdk::ExpressionBuilder builder;
  std::vector<std::pair<View, sdk::Term>> computed;
  std::vector<sdk::Term> results;
  const auto find = [&](const View& view) {
    return std::ranges::find(computed, view.storage,
                             [](const auto& each) { return each.first.storage; });
  };
  for (const auto& [id, node] : members) {
    std::vector<sdk::Term> inputs;
    for (const View& view : node.inputs) {
      if (const auto known = find(view); known != computed.end()) {
        if (known->first != view) {
          return std::nullopt;
        }
        inputs.push_back(narrow(known->second, graph[view].type));
        continue;
      }
      const auto number = std::ranges::find(merged.inputs, view) - merged.inputs.begin();
      if (number == std::ssize(merged.inputs)) {
        merged.inputs.push_back(view);
      }
      inputs.push_back(builder.input(number, graph[view].type));
    }
    if (std::ranges::any_of(node.outputs,
                            [&](const View& view) { return find(view) != computed.end(); })) {
      return std::nullopt;
    }
    const std::vector<sdk::Term> terms = builder.splice(node.expression, inputs);
    for (size_t i = 0; i < terms.size(); ++i) {
      computed.emplace_back(node.outputs[i], terms[i]);
      if (order.escapes(node.outputs[i].storage, ids)) {
        merged.outputs.push_back(node.outputs[i]);
        results.push_back(terms[i]);
      }
    }
    merged.label += (merged.label.empty() || node.label.empty() ? "" : " ") + node.label;
    merged.reason = merged.reason.empty() ? node.reason : merged.reason;
    merged.apart = merged.apart.empty() ? node.apart : merged.apart;
  }
  merged.expression = builder.finish(results);
  return merged;
}

class Merger {
 public:
  Merger(Graph& graph, const Objection& objection)
      : graph_(graph),
        objection_(objection),
        order_(graph),
        chain_of_(graph.nodes.size()),
        chains_(graph.nodes.size()) {
    std::iota(chain_of_.begin(), chain_of_.end(), 0);
  }

  void join_producers(NodeId id) {
    for (const View& input : graph_.nodes[id].inputs) {
      const NodeId producer = order_.only_writer(input.storage);
      if (producer != kNone && graph_.nodes[producer].op == TENON_OP_MAP &&
          chain_of_[producer] != chain_of_[id]) {
        std::string cause;
        for (const NodeId shaped_like : {producer, id}) {
          const Dims shape = merged(chain_of_[shaped_like]).outputs[0].shape;
          if (cause = join(chain_of_[producer], chain_of_[id], shape); cause.empty()) {
            break;
          }
        }
        const std::unique_ptr<Chain>& chain = chains_[chain_of_[id]];
        if (std::string& apart = (chain ? chain->members.at(id) : graph_.nodes[id]).apart;
            apart.empty() && !cause.empty()) {
          apart = merged(chain_of_[id]).apart = cause;
        }
      }
    }
  }

  /// Leaves a node in the graph for each chain.
  void finish() {
    std::vector<NodeId> leaders;
    std::vector<bool> joined(chain_of_.size());
    for (NodeId id = 0; id < std::ssize(chain_of_); ++id) {
      joined[id] = chain_of_[id] != id;
      if (!joined[id]) {
        leaders.push_back(id);
      }
      if (const std::unique_ptr<Chain> chain = std::move(chains_[id])) {
        graph_.nodes[id] = std::move(chain->merged);
      }
    }
    remove_nodes(graph_, joined);
    std::vector<NodeId> sorted(leaders.size());
    std::iota(sorted.begin(), sorted.end(), 0);
    std::ranges::stable_sort(sorted, {}, [&](NodeId i) { return order_.position(leaders[i]); });
    rearrange(graph_.nodes, std::move(sorted));
  }

 private:
  Node& merged(NodeId chain) {
    return chains_[chain] ? chains_[chain]->merged : graph_.nodes[chain];
  }
  size_t length(NodeId chain) const { return chains_[chain] ? chains_[chain]->members.size() : 1; }

  /// Returns why the chains stay apart, or "" once they are one.
  std::string join(NodeId first, NodeId second, const Dims& shape) {
    constexpr const char* kOtherView =
        "it reads its input through a view that a chain cannot follow";
    constexpr const char* kFull =
        "the chain before it has as many ops or operands as one kernel takes";
    if (merged(first).block != merged(second).block) {
      return "it reads a block that was closed";
    }
    if (length(first) + length(second) > kMostMaps) {
      return kFull;
    }
    Members members;
    for (const NodeId chain : {first, second}) {
      members.merge(chains_[chain] ? Members(chains_[chain]->members)
                                   : Members{{chain, graph_.nodes[chain]}});
    }
    for (auto& [id, node] : members) {
      std::optional<Node> fitted = reshaped_map(graph_, std::move(node), shape);
      if (!fitted) {
        return kOtherView;
      }
      node = std::move(*fitted);
    }
    const std::vector<NodeId> ids = ids_of(members);
    const std::optional<double> position = order_.place(ids);
    if (!position) {
      return "another op must run between it and the chain that it reads";
    }
    std::optional<Node> whole = splice(graph_, order_, members);
    if (!whole || whole->inputs.size() + whole->outputs.size() > kMostOperands) {
      return whole ? kFull : kOtherView;
    }
    const auto request = request_of(graph_, {&*whole, 1}, [](StorageId) { return false; });
    if (!request) {
      return "one kernel would write what it reads elsewhere";
    }
    if (const std::optional<std::string> cause = objection_(whole->device, request->request)) {
      return "a longer chain was declined: " + *cause;
    }
    order_.move(ids, *position);
    for (const NodeId id : ids) {
      chain_of_[id] = first;
    }
    chains_[second].reset();
    chains_[first] = std::make_unique<Chain>(Chain{std::move(members), std::move(*whole)});
    return "";
  }

  Graph& graph_;
  const Objection& objection_;
  Order order_;
  std::vector<NodeId> chain_of_;
  std::vector<std::unique_ptr<Chain>> chains_;  // null for a node that stands alone
};

}  // namespace

std::optional<Node> reshaped_map(Graph& graph, Node map, const Dims& shape) {
  const Dims own = map.outputs[0].shape;
  if (own == shape) {
    return map;
  }
  if (map.expression.uses(TENON_IR_COORDINATE) ||
      graph.symbols.product(own) != graph.symbols.product(shape)) {
    return std::nullopt;
  }
  for (std::vector<View>* views : {&map.inputs, &map.outputs}) {
    for (View& view : *views) {
      std::optional<View> fitted = reshaped(graph.symbols, view, shape);
      if (!fitted) {
        return std::nullopt;
      }
      view = std::move(*fitted);
    }
  }
  return map;
}

uint64_t merge_maps(Graph& graph, const Objection& objection) {
  const size_t before = graph.nodes.size();
  Merger merger(graph, objection);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (graph.nodes[id].op == TENON_OP_MAP) {
      merger.join_producers(id);
    }
  }
  merger.finish();
  return before - graph.nodes.size();
}

}  // namespace tenon::core
