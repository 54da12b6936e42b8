// Streaming of experts. A long run multiplies each expert by many rows, and can take longer on the
// CPU than the weights take to reach the device.
#pragma once

#include "exec/context.hpp"
#include "graph/graph.hpp"

namespace tenon::core {

/// The rows of an expert from which streaming is faster, if the graph's runs can have so many. It
/// times a write to the device, and a product on the CPU.
std::optional<double> least_streamed_rows(const Graph& graph, Context& context, size_t cpu);

/// Marks the experts of nodes that leave the device as streamed. It returns false, and changes
/// nothing, unless the device takes all these nodes and they read few other constants.
/// `readers` counts the graph's nodes that read each storage.
bool mark_streamed(Graph& graph, std::span<const Node> nodes, std::span<const int64_t> readers,
                   const Device& device);

/// Drops the nodes of the route that does not suit the graph's largest sizes.
void choose_route(Graph& graph);

}  // namespace tenon::core
