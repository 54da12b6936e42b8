// A padded graph within one bucket of each symbol.
#include <algorithm>
#include <bit>

#include "fusion/passes.hpp"
#include "padding/padding.hpp"

namespace tenon::core {
namespace {

/// Whether all of the copy's padding lies behind all of its true elements.
bool has_layout_of_original(const Symbols& symbols, const PaddedCopy& copy) {
  const auto varies = [&](Dim size) { return symbols.varies(size); };
  const auto outermost =
      std::ranges::find_if(copy.shape, [&](Dim size) { return symbols.largest(size) != 1; });
  return !varies(copy.front) &&
         (outermost == copy.shape.end() || std::none_of(outermost + 1, copy.shape.end(), varies));
}

}  // namespace

sdk::Symbol padded_bucket(const Graph& graph, int64_t symbol, int64_t value) {
  if (value == 0 || graph.padding->exact.contains(symbol)) {
    return {value, value};
  }
  const sdk::Symbol range = graph.symbols.range(symbol);
  const auto top = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
  return {std::max(top / 2 + 1, range.minimum), std::min(top, range.maximum)};
}

void drop_needless_copies(Graph& graph) {
  std::map<StorageId, StorageId> originals;
  const auto drops = [&](const View& copy, const View& other) {
    const auto found = graph.padding->copies.find(copy.storage);
    return found != graph.padding->copies.end() && found->second.original == other.storage &&
           has_layout_of_original(graph.symbols, found->second) &&
           originals.emplace(copy.storage, other.storage).second;
  };
  std::erase_if(graph.nodes, [&](const Node& node) {
    return (node.op == TENON_OP_GATHER && drops(node.outputs[0], node.inputs[0])) ||
           (node.op == TENON_OP_SCATTER && drops(node.inputs[0], node.outputs[0]));
  });
  for (Node& node : graph.nodes) {
    for (std::vector<View>* views : {&node.inputs, &node.outputs}) {
      for (View& view : *views) {
        view.storage = originals.contains(view.storage) ? originals[view.storage] : view.storage;
      }
    }
  }
  remove_dead_nodes(graph);
}

}  // namespace tenon::core
