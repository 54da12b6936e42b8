// The caller's tensors have no room for padding, so a padded plan runs on tensors of its own.
#pragma once

#include "graph/graph.hpp"
#include "loader/device.hpp"

namespace tenon::core {

class PaddedTensors {
 public:
  /// For the inputs and outputs whose sizes vary in `graph`, which is narrowed to buckets.
  PaddedTensors(Graph& graph, const Device& device);

  /// Puts their places, and that of the true sizes, among `regions`. Returns their bytes.
  uint64_t allocate(const Graph& graph, std::span<Region> regions);
  /// Takes the caller's tensor for the next run, or returns false if the plan can use it directly.
  bool attach(StorageId storage, const Region& region);
  /// Before and after the steps of a run, at the true values of all symbols.
  void copy_in(sdk::SymbolValues symbols);
  void copy_out(sdk::SymbolValues symbols);

 private:
  struct Port {
    bool is_input;
    Dim bytes;
    Region own{};
    Region given{};
  };

  const Device& device_;
  std::map<StorageId, Port> ports_;
  Region sizes_;
  std::vector<int64_t> written_;  // what `sizes_` holds
};

}  // namespace tenon::core
