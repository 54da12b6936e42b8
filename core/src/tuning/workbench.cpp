#include "tuning/workbench.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace tenon::core {
namespace {

Bytes repeated(const Bytes& sample, uint64_t bytes) {
  Bytes all;
  all.reserve(bytes + sample.size());
  while (all.size() < bytes) {
    all.insert(all.end(), sample.begin(), sample.end());
  }
  return all;
}

}  // namespace

Workbench::Workbench(const Device& device, const Graph& graph, std::span<const Region> regions)
    : device_(device), graph_(graph), regions_(graph.storages.size()) {
  for (size_t id = 0; id < regions.size(); ++id) {
    regions_[id] = graph.storages[id].kind == Storage::Kind::Constant ? regions[id] : Region{};
  }
}

void Workbench::fill(StorageId storage, const Bytes& sample) {
  const uint64_t bytes = graph_.bytes(storage);
  const Region& region = regions_[storage] = {device_.allocate(bytes)};
  device_.write(region, sample.data(), std::min<uint64_t>(sample.size(), bytes));
  for (uint64_t done = sample.size(); done < bytes; done *= 2) {
    device_.copy(region + static_cast<int64_t>(done), region, std::min(done, bytes - done));
  }
}

void Workbench::pack(const Group& group, size_t operand) {
  const StorageId id = group.request.operands[operand].storage;
  const Storage& storage = graph_.storages[id];
  std::array<Bytes, 3> parts;
  const auto due =
      storage.scheme ? parts_of(storage) : std::array<std::optional<Storage>, 3>{storage};
  for (size_t i = 0; i < parts.size(); ++i) {
    if (const std::optional<Storage>& part = due[i]) {
      Graph alone;
      parts[i] =
          repeated(sample_of(graph_, group.nodes, id, i), alone.bytes(alone.add(*part).storage));
    }
  }
  regions_[id] = {device_.allocate(storage.packed_bytes)};
  device_.pack(sdk::AbiRequest(group.request.request).get()->values[operand],
               {parts[0].data(), parts[1].data(), parts[2].data()}, regions_[id]);
}

void Workbench::provide(const Group& group) {
  const std::vector<View>& operands = group.request.operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    const StorageId id = operands[i].storage;
    const Storage& storage = graph_.storages[id];
    const std::array<StorageId, 3> parts =
        storage.parts[0] != kNone ? storage.parts : std::array{id, kNone, kNone};
    for (size_t part = 0; part < parts.size(); ++part) {
      if (parts[part] == kNone || regions_[parts[part]].buffer) {
        continue;
      }
      if (storage.layout != 0) {
        pack(group, i);
      } else if (group.request.request.writes(static_cast<int32_t>(i)) &&
                 !sdk::is_recurrence(group.nodes[0].op)) {
        regions_[parts[part]] = {device_.allocate(graph_.bytes(parts[part]))};
        device_.fill(regions_[parts[part]], UINT8_MAX, graph_.bytes(parts[part]));
      } else {
        fill(parts[part], sample_of(graph_, group.nodes, id, part));
      }
    }
  }
}

Trial Workbench::make_trial(std::span<const Part> parts, const Group& original,
                            std::span<const Group* const> twins, int64_t runs_in_batch) {
  Trial trial;
  trial.runs_in_batch = runs_in_batch;
  const size_t turns = std::max<size_t>(twins.size(), 1);
  for (const auto& [group, kernel] : parts) {
    provide(*group);
    std::ranges::transform(group->request.request.symbols,
                           std::back_inserter(trial.symbols.emplace_back()), &sdk::Symbol::maximum);
    const Region scratch{device_.allocate(kernel.info.scratch_bytes)};
    for (size_t turn = 0; turn < turns; ++turn) {
      GraphRequest request = group->request;
      for (View& view : twins.empty() ? std::span<View>() : request.operands) {
        const std::vector<View>& own = original.request.operands;
        const auto same = std::ranges::find(own, view);
        if (same != own.end() && graph_[view].kind == Storage::Kind::Constant) {
          view = twins[turn]->request.operands[same - own.begin()];
        }
      }
      trial.bindings.push_back(
          bind_operands(device_, kernel, graph_, request, regions_,
                        {scratch, {device_.allocate_zeros(kernel.info.persistent_bytes)}}));
    }
  }
  for (size_t run = 0; run < turns;) {
    Trial::Batch& batch = trial.batches.emplace_back();
    for (int64_t i = 0; i < runs_in_batch; ++i, ++run) {
      for (size_t part = 0; part < parts.size(); ++part) {
        const std::vector<int64_t>& symbols = trial.symbols[part];
        batch.launches.push_back({sizeof(TenonLaunch), static_cast<uint32_t>(symbols.size()),
                                  symbols.data(),
                                  trial.bindings[part * turns + run % turns].get()});
      }
    }
    batch.replay = batch.launches.size() > 1 ? device_.record(batch.launches) : nullptr;
  }
  return trial;
}

void Workbench::submit(const Trial::Batch& batch) const {
  if (batch.replay) {
    device_.launch(batch.replay);
    return;
  }
  for (const TenonLaunch& launch : batch.launches) {
    device_.launch(launch);
  }
}

double Workbench::time(const Trial& trial) {
  const Trial::Batch& batch = trial.batches[turn_++ % trial.batches.size()];
  return device_.time([&] { submit(batch); }) / static_cast<double>(trial.runs_in_batch);
}

Bytes Workbench::read(StorageId storage) const {
  Bytes bytes(graph_.bytes(storage));
  device_.read(bytes.data(), regions_[storage], bytes.size());
  return bytes;
}

double time_alone(const Device& device, Graph graph, int64_t runs) {
  constexpr int kSamples = 4;
  const Group group = Group::of(graph, graph.nodes[0]);
  if (!device.propose(group.request.request).accepted()) {
    return 0;
  }
  Workbench bench(device, graph, {});
  const Part part{&group, device.prepare(group.request.request)};
  const Trial trial = bench.make_trial({&part, 1}, group, {}, runs);
  double least = INFINITY;
  for (int sample = 0; sample < kSamples; ++sample) {
    least = std::min(least, bench.time(trial));
  }
  return least;
}

}  // namespace tenon::core
