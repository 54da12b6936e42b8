#include "padding/padded_tensors.hpp"

#include <algorithm>
#include <utility>

#include "padding/padding.hpp"

namespace tenon::core {

PaddedTensors::PaddedTensors(Graph& graph, const Device& device)
    : device_(device), written_(graph.bytes(graph.padding->sizes) / sizeof(int64_t), -1) {
  for (const std::vector<StorageId>* ids : {&graph.inputs, &graph.outputs}) {
    for (const StorageId id : *ids) {
      const Storage& storage = graph.storages[id];
      const Dim count = graph.symbols.product(storage.shape);
      if (graph.symbols.varies(count)) {
        const Dim bytes(count.factor * sdk::type_bytes(storage.type), count.symbol);
        ports_[id] = {ids == &graph.inputs, bytes};
      }
    }
  }
}

uint64_t PaddedTensors::allocate(const Graph& graph, std::span<Region> regions) {
  uint64_t total = 0;
  const auto place = [&](StorageId id) {
    total += graph.bytes(id);
    return regions[id] = {device_.allocate_zeros(graph.bytes(id))};
  };
  sizes_ = place(graph.padding->sizes);
  for (auto& [id, port] : ports_) {
    port.own = place(id);
  }
  return total;
}

bool PaddedTensors::attach(StorageId storage, const Region& region) {
  const auto found = ports_.find(storage);
  if (found != ports_.end()) {
    found->second.given = region;
  }
  return found != ports_.end();
}

void PaddedTensors::copy_in(sdk::SymbolValues symbols) {
  if (const auto sizes = symbols.first(written_.size()); !std::ranges::equal(sizes, written_)) {
    device_.write(sizes_, sizes.data(), sizes.size_bytes());
    std::ranges::copy(sizes, written_.begin());
  }
  for (auto& [id, port] : ports_) {
    if (port.is_input) {
      device_.copy(port.own, std::exchange(port.given, {}), port.bytes.at(symbols));
    }
  }
}

void PaddedTensors::copy_out(sdk::SymbolValues symbols) {
  for (auto& [id, port] : ports_) {
    if (!port.is_input) {
      device_.copy(std::exchange(port.given, {}), port.own, port.bytes.at(symbols));
    }
  }
}

}  // namespace tenon::core
