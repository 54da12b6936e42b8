// Fitting a graph into its device's memory, before anything is allocated.
#pragma once

#include "exec/context.hpp"
#include "graph/graph.hpp"

namespace tenon::core {

/// Places the graph. If its constants and state are too large for the device, some nodes go to the
/// processor with theirs. Experts go first, since a run reads few of them. Then the graph's first
/// nodes do: a model's first weights are a table that is cheap to read there, and its outputs are
/// wanted on the device. Where that may or can not be, it throws TENON_OUT_OF_MEMORY.
Graph fit_and_place(Graph graph, Context& context, const FusionSettings& fusion);

}  // namespace tenon::core
