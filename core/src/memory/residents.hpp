// The memory that lasts as long as an executable: its constants, packed, and its state.
#pragma once

#include <set>

#include "exec/context.hpp"
#include "graph/graph.hpp"

namespace tenon::core {

struct Need {
  uint64_t constant_bytes = 0;
  uint64_t state_bytes = 0;

  uint64_t total() const { return constant_bytes + state_bytes; }
};

struct Residents {
  std::map<StorageId, Region> regions;
  std::set<Buffer> states;
  uint64_t constant_bytes = 0;
  uint64_t state_bytes = 0;

  Residents() = default;
  /// Uploads the constants that nodes read, each once and in the layout that its device chooses,
  /// and lets go of all host memory.
  Residents(Graph& graph, Context& context);

  /// What they would take on one of the context's devices. It allocates nothing.
  static Need need(Graph& graph, Context& context, size_t device);
  /// The graph as uploading would leave it, with its constants in their devices' layouts.
  static Graph packed(Graph graph, Context& context);
};

}  // namespace tenon::core
