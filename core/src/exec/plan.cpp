// Making a plan.
#include "exec/plan.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "exec/streaming.hpp"
#include "memory/arena.hpp"
#include "padding/padding.hpp"
#include "support/error.hpp"
#include "support/parallel.hpp"
#include "tenon/abi/program.h"

namespace tenon::core {
namespace {

constexpr size_t kMostCachedKernels = 4096;

/// The storages whose memory a group touches.
std::vector<StorageId> storages_of(const Graph& graph, const Group& group) {
  if (const Node& node = group.nodes[0]; node.op == kTransfer) {
    return {node.inputs[0].storage, node.outputs[0].storage};
  }
  std::vector<StorageId> storages;
  graph.each_storage(group.request.operands, [&](StorageId id) {
    if (std::ranges::count(storages, id) == 0) {
      storages.push_back(id);
    }
  });
  return storages;
}

bool reads_streamed(const Graph& graph, const Group& group) {
  return std::ranges::any_of(group.request.operands,
                             [&](const View& view) { return graph[view].streamed; });
}

/// Tuning runs at the symbols' maxima, at which a slice that each run checks may not fit.
bool fits_at_maxima(const Graph& graph, const Group& group) {
  return std::ranges::all_of(group.request.operands, [&](const View& view) {
    int64_t last = view.offset;
    for (int axis = 0; axis < view.rank(); ++axis) {
      const int64_t step = graph.symbols.largest(view.strides[axis]);
      last += std::max<int64_t>((graph.symbols.largest(view.shape[axis]) - 1) * step, 0);
    }
    return graph[view].scheme || std::cmp_less(last * sdk::type_bytes(graph[view].type),
                                               std::max<uint64_t>(graph.bytes(view.storage), 1));
  });
}

/// Streamed constants are not there to be tuned on, so their groups follow an equal one.
std::vector<Decision> decide(Context& context, const Graph& graph, std::span<const Region> regions,
                             std::span<const Group> groups, TuningBudget& budget) {
  std::map<size_t, std::vector<const Group*>> by_device;
  for (const Group& group : groups) {
    if (group.nodes[0].op != kTransfer && !reads_streamed(graph, group) &&
        fits_at_maxima(graph, group)) {
      by_device[group.nodes[0].device].push_back(&group);
    }
  }
  budget.before_search = [&context](uint64_t done, uint64_t total) {
    context.report("tuning", done, total);
  };
  std::vector<Decision> decisions(groups.size());
  for (const auto& [device, its_groups] : by_device) {
    const std::vector<Decision> made =
        context.tuner(device).decide(graph, regions, its_groups, budget);
    for (size_t i = 0; i < made.size(); ++i) {
      decisions[its_groups[i] - groups.data()] = made[i];
    }
  }
  for (const Group& group : groups) {
    if (reads_streamed(graph, group)) {
      const std::vector<const Group*>& tuned = by_device[group.nodes[0].device];
      const auto equal = std::ranges::find_if(
          tuned, [&](const Group* each) { return each->request.request == group.request.request; });
      if (equal != tuned.end()) {
        decisions[&group - groups.data()] = decisions[*equal - groups.data()];
      }
    }
  }
  return decisions;
}

/// A cached choice may not suit the very sizes and alignment of a request.
Kernel prepare(const Device& device, const sdk::Request& request,
               const std::optional<Choice>& choice) {
  try {
    if (choice) {
      return device.prepare(request, *choice);
    }
  } catch (const sdk::Error& error) {
    if (error.status() != TENON_COMPILE_FAILED && error.status() != TENON_DECLINED) {
      throw;
    }
  }
  return device.prepare(request);
}

}  // namespace

sdk::Symbol bucket_of(const Graph& graph, int64_t symbol, int64_t value) {
  if (graph.padding) {
    return padded_bucket(graph, symbol, value);
  }
  const sdk::Symbol range = graph.symbols.range(symbol);
  // Up to 512 rows, a matmul's best tiles depend on how many there are.
  constexpr std::array<int64_t, 14> kTops{0,   1,   16,  32,  48,  64,  96,
                                          128, 192, 256, 320, 384, 448, 512};
  int64_t low = 0;
  int64_t high = 0;
  while (high < value) {
    low = high + 1;
    high = high < kTops.back() ? *std::ranges::upper_bound(kTops, high) : high * 4;
  }
  return {std::max(low, range.minimum), std::min(high, range.maximum)};
}

void fix_single_values(Graph& graph) {
  const auto simplify_all = [&](Dims& dims) {
    std::ranges::transform(dims, dims.begin(),
                           [&](Dim dim) { return graph.symbols.simplify(dim); });
  };
  for (Storage& storage : graph.storages) {
    simplify_all(storage.shape);
  }
  for (Node& node : graph.nodes) {
    for (std::vector<View>* views : {&node.inputs, &node.outputs}) {
      for (View& view : *views) {
        simplify_all(view.shape);
        simplify_all(view.strides);
      }
    }
  }
}

Graph narrowed(const Graph& graph, std::span<const int64_t> declared) {
  Graph narrow = graph;
  for (size_t i = 0; const int64_t symbol : graph.symbols.declared()) {
    narrow.symbols.restrict(symbol, bucket_of(graph, symbol, declared[i++]));
  }
  return narrow;
}

Plan::Plan(Graph graph, Context& context, const Residents& residents, const PlanOptions& options)
    : graph_(std::move(graph)),
      context_(context),
      regions_(graph_.storages.size()),
      touching_(graph_.storages.size()),
      spare_bindings_(options.spare_bindings) {
  if (graph_.padding) {
    fix_sizes();
  }
  choose_route(graph_);
  fix_single_values(graph_);
  for (const auto& [storage, region] : residents.regions) {
    regions_[storage] = region;
  }
  const Objection objection = [&](size_t device, const sdk::Request& request) {
    const Proposal proposal = context.device(device).propose(request);
    return proposal.accepted() ? std::nullopt : std::optional(proposal.reason);
  };
  Transforms transforms = options.transforms;
  const Trace& trace = context.runtime().trace();
  std::vector<Group> groups;
  trace.span("fuse", "",
             [&] { groups = form_groups(graph_, objection, options.fusion, transforms); });
  trace.span("tune", "", [&] { add_steps(std::move(groups), options.budget); });
  land_streamed(residents);
  for (size_t i = 0; i < steps_.size(); ++i) {
    const bool continues =
        i > 0 && steps_[i].streamed.empty() && steps_[i - 1].device == steps_[i].device &&
        steps_[i - 1].group.nodes[0].op != kTransfer && steps_[i].group.nodes[0].op != kTransfer;
    if (!continues) {
      segments_.push_back({i, 0});
    }
    ++segments_.back().count;
  }
  symbols_.resize(graph_.symbols.count(), -1);
  launches_.resize(steps_.size());
  compile();
  if (options.allocates) {
    assign_memory();
  }
  describe(residents, transforms);
}

void Plan::fix_sizes() {
  drop_needless_copies(graph_);
  padded_.emplace(graph_, context_.device());
  for (const int64_t symbol : graph_.symbols.declared()) {
    const int64_t top = graph_.symbols.range(symbol).maximum;
    graph_.symbols.restrict(symbol, {top, top});
  }
}

void Plan::add_steps(std::vector<Group> groups, TuningBudget* budget) {
  const auto decide_all = [&](std::span<const Group> some) {
    return budget != nullptr ? decide(context_, graph_, regions_, some, *budget)
                             : std::vector<Decision>(some.size());
  };
  const std::vector<Decision> decisions = decide_all(groups);
  std::vector<Group> parts;
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const Node& node : decisions[i].unfused ? groups[i].nodes : std::vector<Node>()) {
      parts.push_back(Group::of(graph_, node));
      parts.back().apart = "the tuner found its group faster unfused";
    }
  }
  const std::vector<Decision> of_parts = decide_all(parts);
  std::vector<Group> all;
  size_t next_part = 0;
  for (size_t i = 0; i < groups.size(); ++i) {
    const size_t count = decisions[i].unfused ? groups[i].nodes.size() : 1;
    for (size_t part = 0; part < count; ++part) {
      all.push_back(std::move(decisions[i].unfused ? parts[next_part] : groups[i]));
      steps_.push_back({{},
                        &context_.device(all.back().nodes[0].device),
                        decisions[i].unfused ? of_parts[next_part++].choice : decisions[i].choice});
    }
  }
  const std::vector<std::vector<NodeId>> before = dependencies_of(graph_, all);
  for (size_t i = 0; i < steps_.size(); ++i) {
    steps_[i].after.assign(before[i].begin(), before[i].end());
    steps_[i].symbols.resize(all[i].request.symbols.size());
    steps_[i].group = std::move(all[i]);
  }
}

void Plan::land_streamed(const Residents& residents) {
  Buffer landing = residents.landing;
  uint64_t room = residents.landing_bytes;
  for (Step& step : std::span(steps_).first(residents.streamed.empty() ? 0 : steps_.size())) {
    uint64_t used = 0;
    for (const StorageId id : storages_of(graph_, step.group)) {
      if (const auto copy = residents.streamed.find(id); copy != residents.streamed.end()) {
        step.streamed.emplace_back(*copy);
        regions_[id].offset = std::exchange(used, used + copy->second.room());
        step.group.reason =
            text(step.device->id(), " has too little memory: its experts are streamed");
      }
    }
    if (used > room) {  // fusion has joined products whose rows seemed to differ
      landing = step.device->allocate(room = used);
    }
    for (const auto& [id, copy] : step.streamed) {
      regions_[id].buffer = landing;
    }
  }
}

void Plan::compile() {
  if (context_.kernels.size() > kMostCachedKernels) {
    context_.kernels.clear();
  }
  std::vector<std::pair<Step*, Kernel*>> wanted;
  std::vector<std::pair<Step*, Kernel*>> missing;
  std::set<const Kernel*> queued;
  for (Step& step : steps_) {
    if (const Node& node = step.group.nodes[0]; node.op != kTransfer) {
      Kernel& kernel =
          context_.kernels[text(node.device, " ", step.choice ? step.choice->name() : "", "\n",
                                sdk::to_string(step.group.request.request))];
      wanted.emplace_back(&step, &kernel);
      if (!kernel.handle && queued.insert(&kernel).second) {
        missing.emplace_back(&step, &kernel);
      }
    }
  }
  const std::thread::id caller = std::this_thread::get_id();

  in_parallel(missing.size(), [&](size_t i) {
    if (std::this_thread::get_id() == caller) {
      context_.report("compiling", i, missing.size());
    }
    Step& step = *missing[i].first;
    context_.runtime().trace().span("compile", step.group.ops(), [&] {
      *missing[i].second = prepare(*step.device, step.group.request.request, step.choice);
    });
  });
  for (const auto& [step, kernel] : wanted) {
    step->kernel = *kernel;
  }
}

uint64_t Plan::workspace_bytes() const {
  uint64_t persistent = 0;
  uint64_t scratch = 0;
  for (const Step& step : steps_) {
    if (step.group.nodes[0].device == 0) {
      persistent += step.kernel.info.persistent_bytes;
      scratch = std::max(scratch, step.kernel.info.scratch_bytes);
    }
  }
  return persistent + scratch;
}

void Plan::assign_memory() {
  std::map<StorageId, size_t> last_use;
  for (size_t i = 0; i < steps_.size(); ++i) {
    for (const StorageId id : storages_of(graph_, steps_[i].group)) {
      const Storage::Kind kind = graph_.storages[id].kind;
      if (kind == Storage::Kind::Temporary) {
        last_use[id] = i;
      } else if (kind == Storage::Kind::Input || kind == Storage::Kind::Output) {
        touching_[id].push_back(i);
        steps_[i].movable.push_back(id);
      }
    }
  }

  // Persistent workspaces come first, before anything has been given back to the arena.
  std::multimap<size_t, Arena> arenas;
  std::map<Region*, Arena*> placed;
  const auto take = [&](size_t device, Region& region, uint64_t bytes) {
    const auto [first, last] = arenas.equal_range(device);
    const auto roomy = std::find_if(first, last, [&](const auto& each) {
      return each.second.size_with(bytes) <= context_.device(device).info().max_allocation_bytes;
    });
    Arena& arena = (roomy != last ? roomy : arenas.emplace(device, Arena()))->second;
    region.offset = arena.take(bytes);
    placed[&region] = &arena;
  };
  const auto give_back = [&](Region& region, uint64_t bytes) {
    placed.at(&region)->give_back(region.offset, bytes);
  };
  bool has_persistent = false;
  for (Step& step : steps_) {
    if (step.kernel.info.persistent_bytes > 0) {
      has_persistent = true;
      take(step.group.nodes[0].device, step.workspace.persistent,
           step.kernel.info.persistent_bytes);
    }
  }
  std::set<StorageId> live;
  uint64_t live_bytes = 0;
  for (size_t i = 0; i < steps_.size(); ++i) {
    Step& step = steps_[i];
    const std::vector<StorageId> storages = storages_of(graph_, step.group);
    for (const StorageId id : storages) {
      if (last_use.contains(id) && live.insert(id).second) {
        take(graph_.storages[id].device, regions_[id], graph_.bytes(id));
        live_bytes += graph_.bytes(id);
      }
    }
    step.info.live_bytes = live_bytes + step.kernel.info.scratch_bytes;
    if (!step.kernel.handle) {
      staging_.resize(std::max<size_t>(staging_.size(), graph_.bytes(storages[0])));
    } else if (const uint64_t bytes = step.kernel.info.scratch_bytes; bytes > 0) {
      take(step.group.nodes[0].device, step.workspace.scratch, bytes);
      give_back(step.workspace.scratch, bytes);
    }
    for (const StorageId id : storages) {
      if (last_use.contains(id) && last_use[id] == i) {
        live_bytes -= graph_.bytes(id);
        give_back(regions_[id], graph_.bytes(id));
      }
    }
  }

  std::map<const Arena*, Buffer> buffers;
  for (const auto& [device, arena] : arenas) {
    // The host's pages cost nothing until they are touched, and most runs are below their bounds.
    const Device& holder = context_.device(device);
    const bool lazy = holder.info().device_class == TENON_CLASS_CPU && !padded_ && !has_persistent;
    buffers[&arena] = lazy ? holder.allocate(arena.size()) : holder.allocate_zeros(arena.size());
    info_.temporary_bytes += arena.size();
  }
  for (const auto& [region, arena] : placed) {
    region->buffer = buffers[arena];
  }
  if (padded_) {
    info_.temporary_bytes += padded_->allocate(graph_, regions_);
  }
}

void Plan::describe(const Residents& residents, const Transforms& transforms) {
  for (Step& step : steps_) {
    const bool computes = static_cast<bool>(step.kernel.handle);
    step.ops = step.group.ops();
    step.info = {sizeof step.info,
                 computes && step.group.nodes[0].op != TENON_OP_PROGRAM ? 1U : 0U,
                 computes ? step.kernel.name.c_str() : "transfer",
                 step.device->id().c_str(),
                 step.ops.c_str(),
                 step.group.reason.c_str(),
                 step.group.apart.c_str(),
                 step.kernel.info.dispatch_count,
                 static_cast<uint32_t>(step.after.size()),
                 step.after.data(),
                 step.info.live_bytes};
    launch_infos_.push_back(&step.info);
  }
  for (size_t i = 0; i < passes_.size(); ++i) {
    pass_infos_[i] =
        &(passes_[i] = {sizeof(TenonPassInfo), 0, kPassNames[i].data(), transforms[i]});
  }
  info_.pass_count = static_cast<uint32_t>(passes_.size());
  info_.passes = pass_infos_.data();
  info_.size = sizeof info_;
  info_.launch_count = static_cast<uint32_t>(steps_.size());
  info_.launches = launch_infos_.data();
  info_.constant_bytes = residents.constant_bytes;
  info_.state_bytes = residents.state_bytes;
}

}  // namespace tenon::core
