// The order of the passes, and those that only move or drop nodes.
#include <algorithm>

#include "fusion/passes.hpp"

namespace tenon::core {

Transforms simplify_graph(Graph& graph, const FusionSettings& settings, const Evaluator& evaluate) {
  Transforms made{};
  const auto run = [&](Pass pass, const std::function<uint64_t(Graph&)>& body) {
    const uint64_t count = settings.runs(pass) ? body(graph) : 0;
    made[static_cast<size_t>(pass)] += count;
    return count;
  };
  run(Pass::Sort, sort_nodes);
  run(Pass::DeadNodes, remove_dead_nodes);
  run(Pass::ConstantFolding,
      [&](Graph&) { return evaluate ? fold_constants(graph, evaluate) : 0; });
  run(Pass::CommonSubexpressions, remove_common_subexpressions);
  if (run(Pass::Recognition, recognize_ops) > 0) {
    run(Pass::DeadNodes, remove_dead_nodes);
    run(Pass::CommonSubexpressions, remove_common_subexpressions);  // each layer's mask, for one
  }
  widen_intermediates(graph);
  return made;
}

std::vector<NodeId> topological_order(const Graph& graph) {
  const Order order(graph);
  std::vector<NodeId> sorted;
  std::vector<size_t> followed(graph.nodes.size());  // of each node's predecessors
  std::vector<bool> reached(graph.nodes.size());
  for (NodeId last = 0; last < std::ssize(graph.nodes); ++last) {
    for (std::vector<NodeId> path(order.is_last(last) ? 1 : 0, last); !path.empty();) {
      const NodeId node = path.back();
      if (followed[node] == order.before(node).size()) {
        sorted.push_back(node);
        path.pop_back();
      } else if (const NodeId earlier = order.before(node)[followed[node]++]; !reached[earlier]) {
        reached[earlier] = true;
        path.push_back(earlier);
      }
    }
  }
  return sorted;
}

uint64_t remove_nodes(Graph& graph, const std::vector<bool>& removed) {
  return std::erase_if(graph.nodes,
                       [&](const Node& node) { return removed[&node - graph.nodes.data()]; });
}

uint64_t sort_nodes(Graph& graph) { return rearrange(graph.nodes, topological_order(graph)); }

uint64_t remove_dead_nodes(Graph& graph) {
  Liveness liveness(graph);
  std::vector<bool> dead(graph.nodes.size(), true);
  for (size_t id = dead.size(); id-- > 0;) {
    if (liveness.needs(graph.nodes[id])) {
      liveness.keep(graph.nodes[id]);
      dead[id] = false;
    }
  }
  return remove_nodes(graph, dead);
}

}  // namespace tenon::core
