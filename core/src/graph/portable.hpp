// The ladder's third step: the ops that have no parts, as programs that any device may run.
#pragma once

#include "graph/graph.hpp"

namespace tenon::core {

/// Adds PROGRAM nodes that write the node's outputs, for a device with these TENON_FEATURE_ bits.
/// Returns false if the op has none. A matmul's factors are plain.
bool add_portable_program(Graph& graph, const Node& node, uint64_t features);

}  // namespace tenon::core
