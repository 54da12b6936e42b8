// Common-subexpression removal.
#include <algorithm>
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

}  // namespace

uint64_t remove_common_subexpressions(Graph& graph) {
  const Order order(graph);
  std::vector<StorageId> stands_for(graph.storages.size());
  std::iota(stands_for.begin(), stands_for.end(), 0);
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
