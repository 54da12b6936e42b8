// Common-subexpression removal.
#include <algorithm>
#include <map>
#include <memory_resource>
#include <numeric>
#include <unordered_map>

#include "fusion/passes.hpp"
#include "tenon/abi/program.h"

namespace tenon::core {
namespace {

/// Equal for two nodes that compute the same. `writes` counts those to each storage so far.
std::pmr::string key_of(const Graph& graph, const Node& node, const std::vector<int64_t>& writes,
                        std::pmr::memory_resource& memory) {
  std::vector<int64_t> words{node.op, graph[node.outputs[0]].type, std::ssize(node.inputs)};
  const auto add_view = [&](const View& view) {
    words.insert(words.end(), {view.offset, view.rank()});
    for (int axis = 0; axis < view.rank(); ++axis) {
      words.insert(words.end(), {view.shape[axis].factor, view.shape[axis].symbol,
                                 view.strides[axis].factor, view.strides[axis].symbol});
    }
  };
  add_view(node.outputs[0]);
  for (const View& input : node.inputs) {
    words.push_back(input.storage);
    add_view(input);
  }
  graph.each_storage(node.inputs, [&](StorageId id) { words.push_back(writes[id]); });
  for (const auto& [key, attribute] : node.attributes) {
    words.insert(words.end(), {key, attribute.integer, std::bit_cast<int64_t>(attribute.real)});
  }
  for (const auto& [opcode, type, operands, immediate] : node.expression.instructions) {
    words.insert(words.end(), {opcode, type, operands[0], operands[1], operands[2], immediate});
  }
  words.insert(words.end(), node.expression.results.begin(), node.expression.results.end());
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t), &memory};
}

/// Each storage's own number, but that of the first among equal scalar constants. Exporters write a
/// scalar anew for each use.
std::vector<StorageId> first_of_equal_scalars(const Graph& graph) {
  std::vector<StorageId> firsts(graph.storages.size());
  std::iota(firsts.begin(), firsts.end(), 0);
  std::map<std::tuple<TenonType, size_t, std::string_view>, StorageId> seen;
  for (StorageId& id : firsts) {
    const Storage& storage = graph.storages[id];
    if (storage.kind == Storage::Kind::Constant && !storage.scheme &&
        storage.host.data != nullptr &&
        std::ranges::all_of(storage.shape, [](Dim size) { return size == Dim(1); })) {
      const std::string_view bytes(reinterpret_cast<const char*>(storage.host.data),
                                   graph.bytes(id));
      id = seen.try_emplace({storage.type, storage.shape.size(), bytes}, id).first->second;
    }
  }
  return firsts;
}

}  // namespace

uint64_t remove_common_subexpressions(Graph& graph) {
  const Order order(graph);
  std::vector<StorageId> stands_for = first_of_equal_scalars(graph);
  std::vector<int64_t> writes(graph.storages.size());
  // Keys that are freed together leave no holes in the heap.
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<std::pmr::string, StorageId> computed(graph.nodes.size(), &memory);
  std::vector<bool> repeated(graph.nodes.size());
  for (Node& node : graph.nodes) {
    for (View& input : node.inputs) {
      input.storage = input ? stands_for[input.storage] : kNone;
    }
    const View& output = node.outputs[0];
    if (node.op != TENON_OP_PROGRAM && node.outputs.size() == 1 && !graph[output].scheme &&
        order.only_writer(output.storage) != kNone && graph.is_whole(output)) {
      const auto [earlier, fresh] =
          computed.try_emplace(key_of(graph, node, writes, memory), output.storage);
      if (!fresh && graph[output].kind == Storage::Kind::Temporary) {
        stands_for[output.storage] = earlier->second;
        repeated[&node - graph.nodes.data()] = true;
        continue;
      }
    }
    graph.each_storage(node.outputs, [&](StorageId id) { ++writes[id]; });
  }
  for (Storage& storage : graph.storages) {
    for (StorageId& part : storage.parts) {
      part = part == kNone ? kNone : stands_for[part];
    }
  }
  return remove_nodes(graph, repeated);
}

}  // namespace tenon::core
