#include "engine/sizing.hpp"

#include <algorithm>

#include "engine/scheduler.hpp"
#include "error.hpp"
#include "generation/compiling.hpp"
#include "generation/snapshots.hpp"

namespace tenon::models {
namespace {

constexpr int64_t kMostCacheTokens = (int64_t{1} << 30) - 2 * kPageTokens;
/// A GPU's matmuls gain from more rows than one chunk has, and those of experts gain most.
constexpr int64_t kRunChunks = 4;
constexpr int64_t kMostRunTokens = 2048;
/// Of the free memory, for the weights and the cache. The core wants up to a quarter to work in.
constexpr double kShareOfOwnMemory = 0.7;
constexpr double kShareOfHostMemory = 0.5;
/// The host's memory has other users, and a new cache takes all of its own at once.
constexpr int64_t kMostContextsInHostMemory = 8;

/// The decomposition has a sequence for each query, which is far slower than a run for each prompt.
bool attends_ragged(const Context& context) try {
  const Graph graph;
  const Value cache = graph.input("cache", TENON_TYPE_F32, {1, kPageTokens, 1, 8});
  const Value queries =
      graph.input("queries", TENON_TYPE_F32, {1, graph.symbol("tokens", 1, 2), 1, 8});
  const Value list = graph.input("list", TENON_TYPE_I32, {1});
  graph.output("y", attention(queries, cache, cache,
                              {.lengths = list, .pages = reshape(list, {1, 1}), .starts = list}));
  const Executable probe(context, graph);
  check(tenon_executable_defer_tuning(probe.get(), 1));
  const TenonPlanInfo& plan = probe.plan({1});
  return plan.launch_count == 1 && std::string_view(plan.launches[0]->reason).empty();
} catch (const Error& error) {
  if (error.status() != TENON_DECLINED) {
    throw;
  }
  return false;
}

bool has_own_memory(const Context& context) {
  return context.device().info->device_class == TENON_CLASS_DISCRETE;
}

double room_for_cache(const Context& context, const Model& model) {
  double room = static_cast<double>(context.free_memory()) *
                (has_own_memory(context) ? kShareOfOwnMemory : kShareOfHostMemory);
  for (const auto& [name, weight] : model.weights) {
    room -= static_cast<double>(weight.file_bytes());
  }
  return std::max(room, 0.0);
}

/// Each sequence may need its window and a chunk, which start within a page, and a copy.
int64_t most_window_pages(const CacheSettings& cache, const CacheLayout& layout) {
  return layout.window() > 0 ? cache.sequences * (pages_for(layout.window() + cache.chunk) + 2) : 0;
}

/// The most pages that fit in so many bytes.
double fitting_pages(const Context& context, const CacheSettings& cache, const CacheLayout& layout,
                     double room) {
  // Smaller states than this have offsets of 32 bits.
  const auto largest_state = static_cast<double>(
      std::min<uint64_t>(context.device().info->max_allocation_bytes, INT32_MAX));
  double full = 1;  // not 0, which may divide
  double sliding = 0;
  double most = static_cast<double>(pages_for(kMostCacheTokens));
  for (const CacheLayout::PagedState& state : layout.paged_states) {
    const auto bytes = static_cast<double>(state.page_bytes);
    (state.slides ? sliding : full) += bytes;
    most = std::min(most, largest_state / bytes);
  }
  const double all_windows = sliding * static_cast<double>(most_window_pages(cache, layout));
  return std::min(most, std::max(room / (full + sliding), (room - all_windows) / full));
}

}  // namespace

CacheSettings paged_settings(const Context& context, const Model& model,
                             const TenonSessionOptions& options) {
  CacheSettings cache = cache_settings(context, model, options);
  require(options.cache_tokens == 0 ||
              (options.cache_tokens >= cache.length && options.cache_tokens <= kMostCacheTokens),
          "a cache of ", options.cache_tokens, " tokens is not possible: it takes from a context (",
          cache.length, ") to ", kMostCacheTokens);
  cache.pages = cache.window_pages = 1;
  const CacheLayout layout = Decoder::layout_of(model, cache);

  int64_t pages = pages_for(options.cache_tokens);
  if (pages == 0) {
    const double room = room_for_cache(context, model);
    const auto state_bytes = [&] {
      return static_cast<double>(layout.recurrent_bytes * Snapshots::slot_count(cache.sequences));
    };
    while (cache.sequences > 1 && state_bytes() > room / 2) {
      --cache.sequences;
    }
    const auto fitting =
        static_cast<int64_t>(fitting_pages(context, cache, layout, room - state_bytes()));
    const int64_t contexts = has_own_memory(context)
                                 ? cache.sequences
                                 : std::min(cache.sequences, kMostContextsInHostMemory);
    pages = std::clamp(fitting - 1, pages_for(cache.length), contexts * pages_for(cache.length));
  }
  cache.pages = pages + 1;  // a page that is copied is held beside its copy
  cache.window_pages = std::min(cache.pages, most_window_pages(cache, layout));
  cache.slots = layout.recurrent_bytes > 0 ? Snapshots::slot_count(cache.sequences) : 0;
  if (cache.sequences > 1 && layout.takes_ragged_runs && attends_ragged(context)) {
    const bool on_cpu = context.device().info->device_class == TENON_CLASS_CPU;
    const int64_t efficient = on_cpu ? 0 : std::min(cache.sequences, kRunChunks) * cache.chunk;
    cache.ragged_tokens =
        std::max(run_tokens(cache.sequences, cache.chunk), std::min(efficient, kMostRunTokens));
  }
  return cache;
}

}  // namespace tenon::models
