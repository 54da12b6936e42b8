// Ties a kernel to the memory of its operands.
#pragma once

#include "graph/request.hpp"
#include "loader/device.hpp"

namespace tenon::core {

struct Workspace {
  Region scratch;
  Region persistent;
};

/// `regions` has the place of each of the graph's storages.
Binding bind_operands(const Device& device, const Kernel& kernel, const Graph& graph,
                      const GraphRequest& request, std::span<const Region> regions,
                      const Workspace& workspace);

}  // namespace tenon::core
