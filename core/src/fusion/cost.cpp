#include "fusion/cost.hpp"

#include <algorithm>

namespace tenon::core {

double cost_of(const Graph& graph, const Node& node) {
  double cost = kLaunchCost;
  for (const std::vector<View>* views : {&node.inputs, &node.outputs}) {
    for (const View& view : *views) {
      cost += view ? graph.traffic(view) : 0;
    }
  }
  const auto elements =
      static_cast<double>(graph.traffic(node.outputs[0]) /
                          static_cast<double>(sdk::type_bytes(graph[node.outputs[0]].type)));
  return cost +
         elements * static_cast<double>(node.expression.instructions.size()) * kInstructionCost;
}

double saving_of(const Graph& graph, const Order& order, const Members& members) {
  const std::vector<NodeId> ids = ids_of(members);
  double saving = kLaunchCost * static_cast<double>(members.size() - 1);
  std::vector<View> at_hand;
  for (const auto& [id, node] : members) {
    for (const View& view : node.inputs) {
      saving += view && std::ranges::count(at_hand, view) > 0 ? graph.traffic(view) : 0;
      at_hand.push_back(view);
    }
    for (const View& view : node.outputs) {
      saving += order.escapes(view.storage, ids) ? 0 : graph.traffic(view);
      at_hand.push_back(view);
    }
  }
  return saving;
}

}  // namespace tenon::core
