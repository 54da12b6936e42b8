// Compiles the kernels of plans that are expected, from the time that their constants are uploaded.
#pragma once

#include <thread>

#include "exec/context.hpp"
#include "graph/graph.hpp"

namespace tenon::core {

/// Plugins keep the modules that they have compiled, so a plan that follows finds them ready, or
/// waits for them. The destructor waits for those that are under way, and starts no others.
class Precompiler {
 public:
  Precompiler() = default;
  /// `graph` is placed, and its constants are not yet uploaded. Each run has a value for each
  /// declared symbol.
  Precompiler(const Graph& graph, Context& context, const FusionSettings& fusion,
              std::vector<std::vector<int64_t>> runs);

 private:
  std::jthread thread_;
};

}  // namespace tenon::core
