// The passes that simplify a graph before it is placed. Each returns the number of its transforms,
// and takes time in proportion to the graph.
#pragma once

#include <functional>
#include <utility>

#include "fusion/order.hpp"
#include "support/settings.hpp"

namespace tenon::core {

/// The transforms that each pass has made.
using Transforms = std::array<uint64_t, kPassNames.size()>;

/// Runs a graph that has no inputs, and returns its outputs.
using Evaluator = std::function<std::vector<HostData>(Graph)>;

/// All but structural fusion, which waits for a plan's sizes. With no evaluator, nothing is folded.
Transforms simplify_graph(Graph& graph, const FusionSettings& settings, const Evaluator& evaluate);

/// Removes each node whose flag is set, and keeps the order of the others.
uint64_t remove_nodes(Graph& graph, const std::vector<bool>& removed);

/// Puts items into an order that lists each of them once, and returns how many moved. It needs no
/// second array of items, which for a large graph would be fresh pages.
template <class Item>
uint64_t rearrange(std::vector<Item>& items, std::vector<NodeId> order) {
  uint64_t moved = 0;
  for (NodeId start = 0; start < std::ssize(items); ++start) {
    if (order[start] == start) {
      continue;
    }
    Item held = std::move(items[start]);
    NodeId place = start;
    for (; order[place] != start; place = std::exchange(order[place], place), ++moved) {
      items[place] = std::move(items[order[place]]);
    }
    items[place] = std::move(held);
    order[place] = place;
    ++moved;
  }
  return moved;
}

/// Depth first from the last nodes, so that each value is made just before it is needed.
std::vector<NodeId> topological_order(const Graph& graph);
uint64_t sort_nodes(Graph& graph);
/// Those that no output and no state depends on.
uint64_t remove_dead_nodes(Graph& graph);
uint64_t fold_constants(Graph& graph, const Evaluator& evaluate);
uint64_t remove_common_subexpressions(Graph& graph);
/// Finds norms, softmax and attention that were written out. It leaves their old nodes dead.
uint64_t recognize_ops(Graph& graph);

/// Gives f32's range to each f16 value that might overflow and that only element-wise ops and row
/// ops read. It changes results, so no setting switches it off.
void widen_intermediates(Graph& graph);

/// The ATTENTION that computes the same as a matmul, after the MAP for its mask if it needs one.
/// Empty if there is none.
std::vector<Node> as_attention(Graph& graph, const Order& order, const Node& matmul);

/// Two nodes that one of the named patterns could fuse.
struct Opportunity {
  std::string_view pattern;
  NodeId producer;
  NodeId consumer;
};
std::vector<Opportunity> find_opportunities(const Graph& graph);

}  // namespace tenon::core
