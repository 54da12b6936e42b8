// Constant folding.
#include <algorithm>

#include "fusion/passes.hpp"
#include "tenon/abi/program.h"

namespace tenon::core {
namespace {

/// A result of up to so many bytes is folded even if what it is made from is smaller.
constexpr double kSmallBytes = 1024;

bool is_fixed(const View& view) {
  return std::ranges::all_of(view.shape, &Dim::constant) &&
         std::ranges::all_of(view.strides, &Dim::constant);
}

/// Whether a node whose inputs are known gives the same on each run, and does not grow them.
bool may_fold(const Graph& graph, const Node& node) {
  double read = 0;
  double written = 0;
  for (const View& view : node.inputs) {
    read += view ? graph.traffic(view) : 0;
  }
  for (const View& view : node.outputs) {
    if (graph[view].kind != Storage::Kind::Temporary ||
        !std::ranges::all_of(graph[view].shape, &Dim::constant)) {
      return false;
    }
    written += graph[view].may_grow ? 0 : graph.traffic(view);
  }
  return node.op != TENON_OP_PROGRAM && !node.expression.uses(TENON_IR_SYMBOL) &&
         std::ranges::all_of(node.inputs, is_fixed) && written <= std::max(read, kSmallBytes);
}

/// Which storages hold the same on each run.
std::vector<bool> known_storages(const Graph& graph) {
  const Order order(graph);
  std::vector<size_t> folded_writers(graph.storages.size());
  std::vector<bool> known;
  known.reserve(graph.storages.size());
  for (const Storage& storage : graph.storages) {
    known.push_back(storage.kind == Storage::Kind::Constant || storage.scheme);  // its parts decide
  }
  for (const Node& node : graph.nodes) {
    bool folds = true;
    graph.each_storage(node.inputs, [&](StorageId id) { folds = folds && known[id]; });
    if (folds && may_fold(graph, node)) {
      graph.each_storage(node.outputs, [&](StorageId id) {
        known[id] = ++folded_writers[id] == order.writer_count(id) &&
                    graph.storages[id].kind == Storage::Kind::Temporary;
      });
    }
  }
  return known;
}

}  // namespace

uint64_t fold_constants(Graph& graph, const Evaluator& evaluate) {
  const std::vector<bool> known = known_storages(graph);
  const auto folds = [&](const Node& node) {
    bool all = true;
    graph.each_storage(node.outputs, [&](StorageId id) { all = all && known[id]; });
    return all;
  };
  if (std::ranges::none_of(graph.nodes, folds)) {
    return 0;
  }

  // The folded part keeps the storages' numbers, and has no symbols.
  Graph part;
  part.precision = TENON_PRECISION_EXACT;
  part.storages.resize(graph.storages.size());
  std::vector<bool> folded;
  for (Node& node : graph.nodes) {
    folded.push_back(folds(node));
    if (folded.back()) {
      part.nodes.push_back(std::move(node));
    }
  }
  const uint64_t count = remove_nodes(graph, folded);
  for (const Node& node : part.nodes) {
    for (const std::vector<View>* views : {&node.inputs, &node.outputs}) {
      graph.each_storage(*views, [&](StorageId id) { part.storages[id] = graph.storages[id]; });
    }
  }
  for (const Node& node : graph.nodes) {
    graph.each_storage(node.inputs, [&](StorageId id) {
      if (known[id] && !graph.storages[id].scheme &&
          graph.storages[id].kind == Storage::Kind::Temporary &&
          part.storages[id].kind == Storage::Kind::Temporary) {
        part.storages[id].kind = Storage::Kind::Output;
        part.outputs.push_back(id);
      }
    });
  }
  const std::vector<StorageId> results = part.outputs;
  identify_results(part);
  const std::vector<HostData> data = evaluate(std::move(part));
  for (size_t i = 0; i < results.size(); ++i) {
    graph.storages[results[i]].kind = Storage::Kind::Constant;
    graph.storages[results[i]].host = data[i];
  }
  for (Storage& storage : graph.storages) {
    if (storage.scheme && std::ranges::all_of(storage.parts, [&](StorageId id) {
          return id == kNone || graph.storages[id].kind == Storage::Kind::Constant;
        })) {
      storage.kind = Storage::Kind::Constant;
    }
  }
  return count;
}

}  // namespace tenon::core
