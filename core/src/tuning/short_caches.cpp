#include "tuning/short_caches.hpp"

#include <algorithm>

namespace tenon::core {
namespace {

/// More than a GPU's L2 cache holds.
constexpr int64_t kMostCacheBytes = int64_t{64} << 20;

/// Calls `visit` with each view of a cache, and the entries of its first axis that a trial needs.
template <class Visit>
void each_cache(const Graph& graph, Node& node, Visit visit) {
  if (node.op == TENON_OP_SCATTER) {
    visit(node.outputs[0], graph.symbols.largest(node.inputs[1].shape[0]));
  } else if (node.op == TENON_OP_ATTENTION && node.input(5)) {
    for (View& cache : std::span(node.inputs).subspan(1, 2)) {
      const int64_t page_bytes = cache.strides[0].factor * sdk::type_bytes(graph[cache].type);
      visit(cache, kMostCacheBytes / std::max<int64_t>(page_bytes, 1));
    }
  }
}

}  // namespace

std::optional<ShortenedGroup> with_short_caches(const Graph& graph, const Group& group) {
  std::vector<Node> nodes = group.nodes;
  std::map<StorageId, int64_t> elements;  // that are kept of each storage
  std::map<StorageId, int64_t> views;
  for (Node& node : nodes) {
    each_cache(graph, node, [&](View& cache, int64_t needed) {
      if (graph[cache].kind == Storage::Kind::State && !graph[cache].scheme &&
          graph.bytes(cache.storage) > kMostCacheBytes && cache.shape[0].constant() &&
          std::ranges::all_of(
              cache.strides, [&](Dim stride) { return stride.constant() && stride.factor >= 0; })) {
        cache.shape[0] = std::min(std::max<int64_t>(needed, 1), cache.shape[0].factor);
        int64_t end = cache.offset + 1;
        for (int axis = 0; axis < cache.rank(); ++axis) {
          end += (graph.symbols.largest(cache.shape[axis]) - 1) * cache.strides[axis].factor;
        }
        elements[cache.storage] = std::max(elements[cache.storage], end);
        ++views[cache.storage];
      }
    });
  }
  // Any other view of such a storage would reach past what is kept.
  const auto has_other_views = [&](const auto& each) {
    int64_t count = 0;
    for (const Node& node : nodes) {
      count += std::ranges::count(node.inputs, each.first, &View::storage) +
               std::ranges::count(node.outputs, each.first, &View::storage);
    }
    return count != each.second;
  };
  if (views.empty() || std::ranges::any_of(views, has_other_views)) {
    return std::nullopt;
  }
  Graph shorter = graph;
  for (const auto& [storage, count] : elements) {
    shorter.storages[storage].shape = {count};
  }
  std::optional<GraphRequest> request = request_of(shorter, nodes, [&](StorageId id) {
    return std::ranges::count(group.request.operands, id, &View::storage) == 0;
  });
  if (!request) {
    return std::nullopt;
  }
  return ShortenedGroup{std::move(shorter), {std::move(nodes), std::move(*request), ""}};
}

}  // namespace tenon::core
