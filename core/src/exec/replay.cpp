// Running a plan. While its tensors stay the same, the second run at each size is recorded, and
// later ones are replayed.
#include <algorithm>
#include <utility>

#include "exec/plan.hpp"
#include "loader/keeper.hpp"

namespace tenon::core {
namespace {

constexpr size_t kMostKnownSizes = 24;

}  // namespace

void Plan::attach(StorageId storage, const Region& region) {
  if (regions_[storage] == region || (padded_ && padded_->attach(storage, region))) {
    return;
  }
  regions_[storage] = without_owner(region);
  changed_ = moved_ = true;
  for (const size_t step : touching_[storage]) {
    steps_[step].binding = nullptr;
  }
}

void Plan::bind(Step& step) {
  const auto place_of = [&](StorageId id) -> const Region& { return regions_[id]; };
  for (const auto& [places, binding] : step.spare) {
    if (std::ranges::equal(places, step.movable, {}, {}, place_of)) {
      step.binding = binding;
      return;
    }
  }
  step.binding = bind_operands(*step.device, step.kernel, graph_, step.group.request, regions_,
                               step.workspace);
  if (spare_bindings_ > 0) {
    step.spare.resize(std::min(step.spare.size(), spare_bindings_ - 1));
    auto& places =
        step.spare.emplace(step.spare.begin(), std::vector<Region>(), step.binding)->first;
    std::ranges::transform(step.movable, std::back_inserter(places), place_of);
  }
}

void Plan::update(std::span<const int64_t> declared, std::span<const double> numbers) {
  const auto set = [&](int64_t symbol, int64_t value) {
    changed_ = changed_ || symbols_[symbol] != value;
    symbols_[symbol] = value;
  };
  for (size_t i = 0; i < declared.size(); ++i) {
    set(graph_.symbols.declared()[i], declared[i]);
  }
  for (const Scalar& scalar : graph_.scalars) {
    set(scalar.symbol, scalar.encode(numbers[scalar.slot]));
  }
  if (changed_) {
    graph_.symbols.complete(symbols_);
    for (size_t i = 0; i < steps_.size(); ++i) {
      Step& step = steps_[i];
      if (step.kernel.handle && !step.binding) {
        bind(step);
      }
      std::ranges::transform(step.group.request.symbols, step.symbols.begin(),
                             [&](int64_t id) { return symbols_[id]; });
      launches_[i] = {sizeof(TenonLaunch), static_cast<uint32_t>(step.symbols.size()),
                      step.symbols.data(), step.binding.get()};
    }
  }
  changed_ = false;
  recall_sizes();
}

/// Brings the run's sizes to the front. In the steady state it allocates nothing.
void Plan::recall_sizes() {
  if (std::exchange(moved_, false)) {
    known_.resize(1);
  } else if (const auto found = std::ranges::find(known_, symbols_, &KnownSizes::symbols);
             found != known_.end()) {
    std::rotate(known_.begin(), found, found + 1);
    for (size_t i = 0; !known_[0].recorded && i < segments_.size(); ++i) {
      const auto [first, count] = segments_[i];
      if (count > 1) {
        known_[0].replays[i] =
            steps_[first].device->record(std::span(launches_).subspan(first, count));
      }
    }
    known_[0].recorded = true;
    return;
  } else {
    known_.resize(std::min(known_.size() + 1, kMostKnownSizes));
    std::rotate(known_.begin(), known_.end() - 1, known_.end());
  }
  known_[0].recorded = false;
  known_[0].replays.assign(segments_.size(), nullptr);
  known_[0].symbols = symbols_;
}

void Plan::transfer(const Node& node) {
  const StorageId from = node.inputs[0].storage;
  const StorageId to = node.outputs[0].storage;
  const uint64_t bytes = graph_.bytes(from, symbols_);
  const Device& source = context_.device(graph_.storages[from].device);
  const Device& target = context_.device(graph_.storages[to].device);
  if (void* address = bytes > 0 ? target.host_address(regions_[to]) : nullptr) {
    target.finish();
    source.read(address, regions_[from], bytes);
  } else if (const void* held = bytes > 0 ? source.host_address(regions_[from]) : nullptr) {
    source.finish();
    target.write(regions_[to], held, bytes);
  } else {
    source.read(staging_.data(), regions_[from], bytes);
    target.write(regions_[to], staging_.data(), bytes);
  }
}

void Plan::run_step(size_t number) {
  const Step& step = steps_[number];
  if (step.kernel.handle) {
    step.device->launch(launches_[number]);
  } else {
    transfer(step.group.nodes[0]);
  }
}

/// By the device's clock where it has one, counted from when the device was last idle.
void Plan::run_traced(const Segment& segment) {
  const Trace& trace = context_.runtime().trace();
  const Device& device = *steps_[segment.first].device;
  device.finish();
  const double start = trace.now();
  std::vector<std::pair<Event, double>> marks{{device.timestamp(), 0}};
  for (size_t i = 0; i < segment.count; ++i) {
    run_step(segment.first + i);
    if (!marks[0].first) {
      device.finish();
    }
    marks.emplace_back(device.timestamp(), trace.now() - start);
  }
  for (size_t i = 0; i < segment.count; ++i) {
    auto& [event, end] = marks[i + 1];
    end = event ? device.seconds_between(marks[0].first, event) : end;
    const TenonLaunchInfo& launch = steps_[segment.first + i].info;
    trace.add(device.id(), launch.ops, launch.kernel, start + marks[i].second,
              end - marks[i].second);
  }
}

void Plan::run(std::span<const int64_t> declared, std::span<const double> numbers) {
  context_.report("running", 0, steps_.size());
  update(declared, numbers);
  if (padded_) {
    padded_->copy_in(symbols_);
  }
  for (const Segment& segment : segments_) {
    const Device& device = *steps_[segment.first].device;
    const bool asks = context_.watcher != nullptr && device.info().device_class == TENON_CLASS_CPU;
    for (const auto& [storage, copy] : steps_[segment.first].streamed) {
      device.write(regions_[storage], copy.address, copy.bytes);
    }
    const Replay& replay = known_[0].replays[&segment - segments_.data()];
    if (context_.runtime().trace()) {
      run_traced(segment);
    } else if (replay && !asks) {
      device.launch(replay);
    } else {
      for (size_t i = segment.first; i < segment.first + segment.count; ++i) {
        if (asks && i > 0) {
          context_.report("running", i, steps_.size());
        }
        run_step(i);
      }
    }
  }
  if (padded_) {
    padded_->copy_out(symbols_);
  }
}

}  // namespace tenon::core
