// The cost model: all is counted as the bytes that could be moved in the same time.
#pragma once

#include "fusion/order.hpp"

namespace tenon::core {

/// Between what a processor and a GPU move while they start a kernel.
constexpr double kLaunchCost = 256 * 1024;
/// Of one instruction on one element.
constexpr double kInstructionCost = 0.25;

/// Of a node that runs alone.
double cost_of(const Graph& graph, const Node& node);
/// How much less these nodes cost as one launch than each alone.
double saving_of(const Graph& graph, const Order& order, const Members& members);

}  // namespace tenon::core
