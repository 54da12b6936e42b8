#include "exec/fitting.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "exec/moving.hpp"
#include "exec/placement.hpp"
#include "exec/plan.hpp"
#include "exec/sparse_spans.hpp"
#include "exec/streaming.hpp"
#include "memory/residents.hpp"
#include "support/error.hpp"

namespace tenon::core {
namespace {

constexpr int64_t kUsualSize = 512;
constexpr int64_t kUsualCofactor = 4;

bool is_resident(const Storage& storage) {
  return storage.kind == Storage::Kind::Constant || storage.kind == Storage::Kind::State;
}

/// The first and the last node that touch a storage.
struct Lifetime {
  size_t first = SIZE_MAX;
  size_t last = 0;

  bool exists() const { return first != SIZE_MAX; }
};

std::vector<Lifetime> lifetimes_of(const Graph& graph) {
  std::vector<Lifetime> lifetimes(graph.storages.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::vector<View>* views : {&graph.nodes[i].inputs, &graph.nodes[i].outputs}) {
      graph.each_storage(
          *views, [&](StorageId id) { lifetimes[id] = {std::min(lifetimes[id].first, i), i}; });
    }
  }
  return lifetimes;
}

using Run = std::vector<int64_t>;  // a value for each declared symbol

/// Runs with each symbol as near to `size` as it can be. Symbols that multiply, such as sequences
/// and their tokens, are seldom large together, so with `in_turns` they take turns.
std::vector<Run> runs_near(const Symbols& symbols, int64_t size, bool in_turns) {
  const std::vector<int64_t>& ids = symbols.declared();
  std::vector<Run> runs;
  for (const int64_t large : ids) {
    std::set<int64_t> cofactors;
    for (int64_t product = 0; in_turns && product < static_cast<int64_t>(symbols.count());
         ++product) {
      const std::vector<int64_t> factors = symbols.factors_of({1, product});
      if (std::ranges::count(factors, large) > 0) {
        cofactors.insert(factors.begin(), factors.end());
      }
    }
    cofactors.erase(large);
    if (cofactors.empty()) {
      continue;
    }
    Run& run = runs.emplace_back();
    for (const int64_t symbol : ids) {
      run.push_back(cofactors.contains(symbol) ? std::min(size, kUsualCofactor) : size);
    }
  }
  if (runs.empty()) {
    runs.emplace_back(ids.size(), size);
  }
  for (Run& run : runs) {
    for (size_t i = 0; i < ids.size(); ++i) {
      const sdk::Symbol range = symbols.range(ids[i]);
      run[i] = std::clamp(run[i], range.minimum, range.maximum);
    }
  }
  return runs;
}

/// The most bytes beside the residents that are alive at once, unfused.
double working_bytes(const Graph& graph, std::span<const Lifetime> lifetimes, const Run& run) {
  Symbols symbols = graph.symbols;
  for (size_t i = 0; const int64_t symbol : symbols.declared()) {
    symbols.restrict(symbol, {symbols.range(symbol).minimum, run[i++]});
  }
  std::vector<double> changes(graph.nodes.size() + 1);
  for (StorageId id = 0; id < std::ssize(lifetimes); ++id) {
    const Storage& storage = graph.storages[id];
    if (lifetimes[id].exists() && !is_resident(storage) && !storage.scheme) {
      double bytes = sdk::type_bytes(storage.type);
      for (const Dim size : storage.shape) {
        bytes *= static_cast<double>(symbols.largest(size));
      }
      const bool temporary = storage.kind == Storage::Kind::Temporary;
      changes[temporary ? lifetimes[id].first : 0] += bytes;
      changes[temporary ? lifetimes[id].last + 1 : graph.nodes.size()] -= bytes;
    }
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::ranges::max(changes);
}

/// The workspaces of the plans for one row, for a few and for many. Only a prepared kernel states
/// its own, and one that decodes a matrix needs several times the matrix.
uint64_t workspace_bytes(const Graph& placed, Context& context, const FusionSettings& fusion) {
  const Graph packed = Residents::packed(
      placed, [&](size_t number) -> const Device& { return context.device(number); });
  std::set<std::vector<int64_t>> planned;
  uint64_t bytes = 0;
  for (const int64_t size : {int64_t{1}, int64_t{2}, kUsualSize}) {
    const Run run = runs_near(packed.symbols, size, true)[0];
    Graph graph = packed;
    std::vector<int64_t> bounds;
    for (size_t i = 0; const int64_t symbol : packed.symbols.declared()) {
      const sdk::Symbol bucket = bucket_of(packed, symbol, run[i++]);
      graph.symbols.restrict(symbol, bucket);
      bounds.push_back(bucket.maximum);
    }
    if (!planned.insert(bounds).second) {
      continue;
    }
    try {
      const PlanOptions options{.fusion = fusion, .allocates = false};
      bytes += Plan(std::move(graph), context, Residents(), options).workspace_bytes();
    } catch (const sdk::Error& error) {
      // These sizes may never be run, and a run of them has its own way around a failed kernel.
      if (error.status() == TENON_CANCELLED || error.status() == TENON_DEVICE_FAILED) {
        throw;
      }
    }
  }
  return bytes;
}

/// The nodes from `first` on stay, with so many bytes of residents before packing.
struct Cut {
  size_t first;
  uint64_t bytes;
};

/// The earliest cut that keeps at most so many bytes, where `costs` has those of each storage. No
/// state is touched on both of its sides.
Cut cut_for(const Graph& graph, std::span<const Lifetime> lifetimes,
            std::span<const uint64_t> costs, uint64_t most_bytes) {
  const size_t count = graph.nodes.size();
  std::vector<uint64_t> ending(count);
  std::vector<int64_t> states(count);  // the change in those that are in use, going backwards
  for (StorageId id = 0; id < std::ssize(lifetimes); ++id) {
    if (lifetimes[id].exists() && is_resident(graph.storages[id])) {
      ending[lifetimes[id].last] += costs[id];
      const int64_t weight = graph.storages[id].kind == Storage::Kind::State ? 1 : 0;
      states[lifetimes[id].last] += weight;
      states[lifetimes[id].first] -= weight;
    }
  }
  Cut cut{count, 0};
  uint64_t bytes = 0;
  int64_t in_use = 0;
  for (size_t i = count; i-- > 0 && ending[i] <= most_bytes - bytes;) {
    bytes += ending[i];
    in_use += states[i];
    cut = in_use == 0 ? Cut{i, bytes} : cut;
  }
  return cut;
}

/// Marks the nodes of the first spans, until the other residents have at most so many bytes. The
/// constants that move with them then cost nothing.
std::vector<bool> take_spans(const Graph& graph, std::span<const Lifetime> lifetimes,
                             std::span<uint64_t> costs, uint64_t most_bytes) {
  uint64_t total = 0;
  for (StorageId id = 0; id < std::ssize(lifetimes); ++id) {
    total += lifetimes[id].exists() ? costs[id] : 0;
  }
  std::vector<bool> moves(graph.nodes.size());
  for (const NodeSpan span : sparse_spans(graph)) {
    if (total <= most_bytes) {
      break;
    }
    uint64_t freed = 0;
    for (size_t i = span.first; i < span.end; ++i) {
      graph.each_storage(graph.nodes[i].inputs, [&](StorageId id) {
        if (lifetimes[id].first >= span.first && lifetimes[id].last < span.end) {
          freed += std::exchange(costs[id], 0);
        }
      });
    }
    total -= freed;
    for (size_t i = span.first; i < span.end; ++i) {
      moves[i] = freed > 0;
    }
  }
  return moves;
}

std::vector<int64_t> readers_of(const Graph& graph) {
  std::vector<int64_t> readers(graph.storages.size());
  for (const Node& node : graph.nodes) {
    graph.each_storage(node.inputs, [&](StorageId id) { ++readers[id]; });
  }
  return readers;
}

/// A state moves with the first node that touches it. With `streaming`, experts also keep a route
/// on that device.
Graph with_nodes_moved(Graph graph, std::span<const Lifetime> lifetimes,
                       const std::vector<bool>& moves, size_t device, const std::string& reason,
                       const Device* streaming) {
  const std::vector<int64_t> readers = readers_of(graph);
  for (StorageId id = 0; id < std::ssize(lifetimes); ++id) {
    Storage& storage = graph.storages[id];
    if (storage.kind == Storage::Kind::State && !storage.external && lifetimes[id].exists() &&
        moves[lifetimes[id].first]) {
      storage.device = device;
    }
  }
  Mover mover(graph);
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (size_t first = 0, end = 0; first < nodes.size(); first = end) {
    std::vector<Node> run;
    while (end < nodes.size() && moves[end] == moves[first]) {
      run.push_back(std::move(nodes[end++]));
    }
    if (moves[first]) {
      const bool streams = streaming != nullptr && mark_streamed(graph, run, readers, *streaming);
      for (const Node& node : std::span(run).first(streams ? run.size() : 0)) {
        graph.nodes.emplace_back(node).route = Route::Streamed;
      }
      std::ranges::for_each(run, [&](Node& node) { node.reason = reason; });
      run = mover.move(std::move(run), device, [&](StorageId id) {
        const Storage& storage = graph.storages[id];
        return lifetimes[id].last >= end || storage.kind == Storage::Kind::Output ||
               storage.external;
      });
      std::ranges::for_each(run,
                            [&](Node& node) { node.route = streams ? Route::OnCpu : Route::Both; });
    }
    std::ranges::move(run, std::back_inserter(graph.nodes));
  }
  return graph;
}

class Fitter {
 public:
  Fitter(Graph graph, Context& context, const FusionSettings& fusion)
      : graph_(std::move(graph)), context_(context), fusion_(fusion) {}

  Graph run() {
    uint64_t unpacked = 0;
    for (StorageId id = 0; id < std::ssize(graph_.storages); ++id) {
      unpacked += is_resident(graph_.storages[id]) ? graph_.bytes(id) : 0;
    }
    // The usual graph is spared the copies and the questions to its plugin.
    room_ = unpacked == 0 ? 0 : context_.device().free_bytes();
    if (unpacked <= room_ / 8) {
      notices = place(graph_, context_);
      return std::move(graph_);
    }
    if (context_.release_idle_memory()) {
      room_ = context_.device().free_bytes();
    }
    Graph whole = graph_;
    notices = place(whole, context_);
    need_ = Residents::need(whole, context_, 0);
    const std::optional<size_t> cpu = other_memory();
    if (!cpu || context_.runtime().settings().strict) {
      if (need_.total() > room_) {
        refuse(cpu ? ", or let the CPU take the rest by switching strict off" : "");
      }
      return whole;
    }
    lifetimes_ = lifetimes_of(graph_);
    if (need_.total() > room_ / 4) {
      workspaces_ = workspace_bytes(whole, context_, fusion_);
    }
    return need_.total() <= room_ - reserve() ? whole : split(*cpu);
  }

  std::set<std::string> notices;

 private:
  std::optional<size_t> other_memory() const {
    const std::optional<size_t> cpu = context_.processor();
    return cpu && context_.offer(*cpu).ledger != context_.chosen().ledger ? cpu : std::nullopt;
  }

  /// For the plans of a few ranges of sizes, and for the driver's kernels and staging. The largest
  /// sizes may never be run, so they count for only so much.
  uint64_t reserve() const {
    const auto room = static_cast<double>(room_);
    const auto most_bytes = [&](int64_t size, bool in_turns) {
      double most = 0;
      for (const Run& run : runs_near(graph_.symbols, size, in_turns)) {
        most = std::max(most, working_bytes(graph_, lifetimes_, run));
      }
      return most;
    };
    const double ample = 2 * most_bytes(INT64_MAX, false) + room / 32;
    const double least = 1.5 * most_bytes(kUsualSize, true) + room / 32;
    const double for_tensors = std::clamp(least, std::min(ample, room / 4), room);
    return std::min(static_cast<uint64_t>(for_tensors) + workspaces_, room_);
  }

  std::string shortage() const {
    return text(context_.device().id(), " has ", room_, " bytes free, and the graph needs ",
                need_.total(), " (", need_.constant_bytes, " of constants and ", need_.state_bytes,
                " of state) and room to work");
  }

  [[noreturn]] void refuse(std::string_view more) const {
    fail(TENON_OUT_OF_MEMORY, shortage(), ": make them smaller",
         context_.chosen().ledger->capped() ? ", or raise the setting memory_limit" : "", more);
  }

  /// What each storage would add to the device if nothing were shared.
  std::vector<uint64_t> unshared_costs() const {
    std::vector<uint64_t> costs(graph_.storages.size());
    for (StorageId id = 0; id < std::ssize(costs); ++id) {
      const Storage& storage = graph_.storages[id];
      costs[id] = is_resident(storage) && !storage.external ? graph_.bytes(id) : 0;
    }
    return costs;
  }

  /// Costs that lead to the cut of an earlier executable with the same weights. One that the device
  /// holds is free, and one that only the CPU holds never fits.
  std::vector<uint64_t> shared_costs(size_t cpu) const {
    std::vector<uint64_t> costs = unshared_costs();
    const auto held_on = [&](size_t device, StorageId id) {
      const std::optional<Identity> identity = identity_of(graph_, id);
      return identity && context_.constants.holds(device, *identity);
    };
    for (StorageId id = 0; id < std::ssize(costs); ++id) {
      const View whole{id};
      graph_.each_storage({&whole, 1}, [&](StorageId part) {
        if (held_on(0, id)) {
          costs[part] = 0;
        } else if (costs[part] > kMostHashedBytes && held_on(cpu, id)) {
          costs[part] = room_ + 1;
        }
      });
    }
    return costs;
  }

  Graph split(size_t cpu) {
    if (const std::optional<double> rows = least_streamed_rows(graph_, context_, cpu)) {
      if (std::optional<Graph> graph = try_split(cpu, true)) {
        graph->least_streamed_rows = *rows;
        return std::move(*graph);
      }
    }
    return *try_split(cpu, false);
  }

  /// Streaming needs room on the device, and a second copy of the experts on the host. It is given
  /// up if more than experts and tables would have to leave, or if the host would be nearly full.
  std::optional<Graph> try_split(size_t cpu, bool streams) {
    const uint64_t allowed = room_ - reserve();
    const std::string reason = text(context_.device().id(), " has too little memory");
    const std::vector<uint64_t> unshared = unshared_costs();
    std::vector<uint64_t> costs = shared_costs(cpu);
    for (uint64_t most = allowed;;) {
      std::vector<uint64_t> left = costs;
      std::vector<bool> moves = take_spans(graph_, lifetimes_, left, most);
      const Cut cut = cut_for(graph_, lifetimes_, left, most);
      const auto sparse =
          std::count(moves.begin() + static_cast<int64_t>(cut.first), moves.end(), true);
      if (streams && cut.first > 0) {
        return std::nullopt;
      }
      std::fill_n(moves.begin(), cut.first, true);
      Graph graph = with_nodes_moved(graph_, lifetimes_, moves, cpu, reason,
                                     streams ? &context_.device() : nullptr);
      notices = place(graph, context_);
      // Packing, and decoding what the device cannot read, change the sizes.
      const uint64_t kept = Residents::need(graph, context_, 0).total();
      if (kept > allowed && cut.bytes > 0) {
        most = static_cast<uint64_t>(static_cast<double>(cut.bytes - 1) *
                                     static_cast<double>(allowed) / static_cast<double>(kept));
        continue;
      }
      if (kept > allowed && streams) {
        return std::nullopt;
      }
      if (kept > allowed && costs != unshared) {
        costs = unshared;  // the device holds the weights in other layouts than these
        most = allowed;
        continue;
      }
      const Device& processor = context_.device(cpu);
      const uint64_t moved = Residents::need(graph, context_, cpu).total();
      if (streams && moved > processor.free_bytes() / 4 * 3) {
        return std::nullopt;
      }
      if (kept > room_ || moved > processor.free_bytes()) {
        refuse(text("; ", processor.id(), " could not take the rest, with ", processor.free_bytes(),
                    " bytes free"));
      }
      const std::string first = text("its first ", cut.first, " of ", graph_.nodes.size(), " ops");
      const std::string others = text(sparse, " ops of experts and tables");
      notices.insert(text(shortage(), ": ",
                          sparse == 0      ? first
                          : cut.first == 0 ? others
                                           : text(first, " and ", others),
                          " run on ", processor.id(), ", with ", moved, " bytes"));
      return graph;
    }
  }

  Graph graph_;
  Context& context_;
  const FusionSettings& fusion_;
  uint64_t room_ = 0;
  uint64_t workspaces_ = 0;
  Need need_;
  std::vector<Lifetime> lifetimes_;
};

}  // namespace

Graph fit_and_place(Graph graph, Context& context, const FusionSettings& fusion) {
  Fitter fitter(std::move(graph), context, fusion);
  Graph placed = fitter.run();
  for (const std::string& notice : fitter.notices) {
    context.runtime().log().write(TENON_LOG_WARNING, notice);
  }
  return placed;
}

}  // namespace tenon::core
