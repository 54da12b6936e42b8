// The memory that an executable holds for its whole life: its constants, packed, and its state.
#pragma once

#include <set>

#include "exec/context.hpp"
#include "graph/graph.hpp"

namespace tenon::core {

/// The tensors that the caller gives for states, by their names.
using ExternalStates = std::map<std::string, Tensor>;

struct Need {
  uint64_t constant_bytes = 0;
  uint64_t state_bytes = 0;

  uint64_t total() const { return constant_bytes + state_bytes; }
};

/// A streamed constant, as its device wants it, in the CPU's memory.
struct HostCopy {
  Buffer buffer;
  const void* address;
  uint64_t bytes;

  /// What it takes of the landing.
  uint64_t room() const { return (bytes + 255) / 256 * 256; }
};

struct Residents {
  std::map<StorageId, Region> regions;
  std::map<StorageId, HostCopy> streamed;
  /// Where streamed constants lie while a launch reads them. A context's executables share it.
  Buffer landing;
  uint64_t landing_bytes = 0;
  std::set<Buffer> states;
  uint64_t constant_bytes = 0;
  uint64_t state_bytes = 0;

  Residents() = default;
  /// Takes each constant that nodes read from the context's pool, or uploads it, in the layout that
  /// its device chooses. It lets go of all host memory.
  Residents(Graph& graph, Context& context, const ExternalStates& external);

  /// What they would add to one of the context's devices. It allocates nothing.
  static Need need(Graph& graph, Context& context, size_t device);
  /// The graph as uploading would leave it, with its constants in their devices' layouts.
  static Graph packed(Graph graph, const std::function<const Device&(size_t)>& device_at);
};

}  // namespace tenon::core
