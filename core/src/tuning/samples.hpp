// Made-up contents for a trial's operands: the same on every device, and valid for their ops.
#pragma once

#include "graph/graph.hpp"

namespace tenon::core {

using Bytes = std::vector<std::byte>;

/// What to repeat over a storage that these nodes read; for a quantized one, over one of its parts.
Bytes sample_of(const Graph& graph, std::span<const Node> nodes, StorageId storage,
                size_t part = 0);

}  // namespace tenon::core
