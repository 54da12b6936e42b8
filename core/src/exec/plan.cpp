// Making a plan.
#include "exec/plan.hpp"

#include <algorithm>
#include <atomic>
#include <future>

#include "memory/arena.hpp"
#include "support/error.hpp"
#include "tenon/abi/program.h"

namespace tenon::core {
namespace {

/// Turns each symbol that has one value into a constant, which plugins can specialize for.
void simplify(Graph& graph) {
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

/// The storages whose memory a group touches.
std::vector<StorageId> storages_of(const Group& group) {
  if (const Node& node = group.nodes[0]; node.op == kTransfer) {
    return {node.inputs[0].storage, node.outputs[0].storage};
  }
  std::vector<StorageId> storages;
  for (const View& view : group.request.operands) {
    storages.insert(storages.end(), std::ranges::count(storages, view.storage) == 0 ? 1 : 0,
                    view.storage);
  }
  return storages;
}

void in_parallel(size_t count, const std::function<void(size_t)>& body) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) {
      body(i);
    }
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min<size_t>(count, std::thread::hardware_concurrency())) {
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, work));
  }
  work();
  std::ranges::for_each(helpers, &std::future<void>::get);
}

}  // namespace

Plan::Plan(Graph graph, Context& context, const Residents& residents, KernelCache& kernels,
           bool fuse)
    : graph_(std::move(graph)),
      context_(context),
      regions_(graph_.storages.size()),
      touching_(graph_.storages.size()) {
  simplify(graph_);
  const Objection objection = [&](size_t device, const sdk::Request& request) {
    const Proposal proposal = context.device(device).propose(request);
    return proposal.accepted() ? std::nullopt : std::optional(proposal.reason);
  };
  for (Group& group : form_groups(graph_, objection, fuse)) {
    const Device* device = &context.device(group.nodes[0].device);
    const bool continues = !steps_.empty() && steps_.back().device == device &&
                           steps_.back().group.nodes[0].op != kTransfer &&
                           group.nodes[0].op != kTransfer;
    if (!continues) {
      segments_.push_back({steps_.size(), 0});
    }
    ++segments_.back().count;
    steps_.push_back({std::move(group), device});
    steps_.back().symbols.resize(steps_.back().group.request.symbols.size());
  }
  graph_.nodes.clear();
  for (const auto& [storage, region] : residents.regions) {
    regions_[storage] = region;
  }
  symbols_.resize(graph_.symbols.count(), -1);
  launches_.resize(steps_.size());
  compile(kernels);
  assign_memory();
  describe(residents);
}

void Plan::compile(KernelCache& kernels) {
  std::vector<std::pair<const Step*, Kernel*>> missing;
  std::set<const Kernel*> queued;
  for (Step& step : steps_) {
    if (const Node& node = step.group.nodes[0]; node.op != kTransfer) {
      Kernel& kernel = kernels[{node.device, sdk::to_string(step.group.request.request)}];
      step.kernel = &kernel;
      if (!kernel.handle && queued.insert(&kernel).second) {
        missing.emplace_back(&step, &kernel);
      }
    }
  }
  in_parallel(missing.size(), [&](size_t i) {
    const auto [step, kernel] = missing[i];
    *kernel = step->device->prepare(step->group.request.request);
  });
}

void Plan::assign_memory() {
  std::map<StorageId, size_t> last_use;
  for (size_t i = 0; i < steps_.size(); ++i) {
    for (const StorageId id : storages_of(steps_[i].group)) {
      const Storage::Kind kind = graph_.storages[id].kind;
      if (kind == Storage::Kind::Temporary) {
        last_use[id] = i;
      } else if (kind == Storage::Kind::Input || kind == Storage::Kind::Output) {
        touching_[id].push_back(i);
      }
    }
  }

  // Persistent workspaces come first, before anything has been given back to the arena.
  std::map<size_t, Arena> arenas;
  std::vector<std::pair<size_t, Region*>> placed;
  const auto take = [&](size_t device, Region& region, uint64_t bytes) {
    region.offset = arenas[device].take(bytes);
    placed.emplace_back(device, &region);
  };
  for (Step& step : steps_) {
    if (step.kernel != nullptr && step.kernel->info.persistent_bytes > 0) {
      take(step.group.nodes[0].device, step.persistent, step.kernel->info.persistent_bytes);
    }
  }
  std::set<StorageId> live;
  for (size_t i = 0; i < steps_.size(); ++i) {
    Step& step = steps_[i];
    const std::vector<StorageId> storages = storages_of(step.group);
    for (const StorageId id : storages) {
      if (last_use.contains(id) && live.insert(id).second) {
        take(graph_.storages[id].device, regions_[id], graph_.extent(id).total());
      }
    }
    if (step.kernel == nullptr) {
      staging_.resize(std::max<size_t>(staging_.size(), graph_.extent(storages[0]).total()));
    } else if (const uint64_t bytes = step.kernel->info.scratch_bytes; bytes > 0) {
      take(step.group.nodes[0].device, step.scratch, bytes);
      arenas[step.group.nodes[0].device].give_back(step.scratch.offset, bytes);
    }
    for (const StorageId id : storages) {
      if (last_use.contains(id) && last_use[id] == i) {
        arenas[graph_.storages[id].device].give_back(regions_[id].offset,
                                                     graph_.extent(id).total());
      }
    }
  }

  std::map<size_t, Buffer> buffers;
  for (const auto& [device, arena] : arenas) {
    buffers[device] = context_.device(device).allocate_zeros(arena.size());
    info_.temporary_bytes += arena.size();
  }
  for (const auto& [device, region] : placed) {
    region->buffer = buffers[device];
  }
}

void Plan::describe(const Residents& residents) {
  for (Step& step : steps_) {
    for (const Node& node : step.group.nodes) {
      step.ops += text(step.ops.empty() ? "" : " ", node.label);
    }
    step.info = {sizeof step.info,
                 step.kernel != nullptr && step.group.nodes[0].op != TENON_OP_PROGRAM ? 1U : 0U,
                 step.kernel != nullptr ? step.kernel->name.c_str() : "transfer",
                 step.device->id().c_str(),
                 step.ops.c_str(),
                 step.group.reason.c_str()};
    launch_infos_.push_back(&step.info);
  }
  info_.size = sizeof info_;
  info_.launch_count = static_cast<uint32_t>(steps_.size());
  info_.launches = launch_infos_.data();
  info_.constant_bytes = residents.constant_bytes;
  info_.state_bytes = residents.state_bytes;
}

}  // namespace tenon::core
