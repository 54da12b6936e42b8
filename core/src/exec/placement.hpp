// The placement ladder, below its first step, which is fusion.
#pragma once

#include <set>

#include "exec/context.hpp"
#include "graph/graph.hpp"

namespace tenon::core {

/// Rewrites the graph so that each node is one that its device accepts. A node that the chosen
/// device declines is decomposed; if it has no parts it becomes a portable program; and if that is
/// declined too it moves to another device, between transfers, or is an error in strict mode. Each
/// step down leaves its reason on the nodes. It returns a notice for each kind of op that moved.
std::set<std::string> place(Graph& graph, Context& context);

}  // namespace tenon::core
