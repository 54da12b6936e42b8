// Running a plan. Once its tensors and sizes stay the same, it is recorded and then replayed.
#include <algorithm>

#include "exec/plan.hpp"

namespace tenon::core {

void Plan::attach(StorageId storage, const Region& region) {
  if (regions_[storage] == region) {
    return;
  }
  regions_[storage] = region;
  runs_unchanged_ = 0;
  for (const size_t step : touching_[storage]) {
    steps_[step].binding = nullptr;
  }
}

void Plan::bind(Step& step) {
  const GraphRequest& request = step.group.request;
  const sdk::AbiRequest abi(request.request);
  std::vector<TenonTensorHandle> tensors;
  for (const View& view : request.operands) {
    const Storage& storage = graph_[view];
    const Extent extent = graph_.extent(view.storage);
    const auto part = [&](size_t number, int64_t skipped) {
      const bool exists = number == 0 || (extent.bytes[number] > 0 && storage.layout == 0);
      const int64_t offset =
          extent.bytes[0] == 0 ? 0 : static_cast<int64_t>(extent.start(number)) + skipped;
      return exists ? (regions_[view.storage] + offset).abi() : TenonRegion{};
    };
    TenonTensorHandle& tensor = tensors.emplace_back();
    tensor.size = sizeof tensor;
    tensor.value = &abi.get()->values[tensors.size() - 1];
    if (const sdk::Scheme* scheme = storage.scheme.get()) {
      tensor.data = part(0, view.offset / scheme->block * scheme->block_bytes);
      tensor.scales = part(1, view.offset / scheme->block * sdk::type_bytes(scheme->scale_type));
      tensor.tensor_scale = part(2, 0);
    } else {
      tensor.data = part(0, view.offset * sdk::type_bytes(storage.type));
    }
  }
  step.binding = step.device->bind(*step.kernel, tensors, step.scratch, step.persistent);
}

void Plan::update(std::span<const int64_t> declared) {
  for (size_t i = 0; i < declared.size(); ++i) {
    int64_t& value = symbols_[graph_.symbols.declared()[i]];
    runs_unchanged_ = value == declared[i] ? runs_unchanged_ : 0;
    value = declared[i];
  }
  if (runs_unchanged_ == 0) {
    graph_.symbols.complete(symbols_);
    for (size_t i = 0; i < steps_.size(); ++i) {
      Step& step = steps_[i];
      if (step.kernel != nullptr && !step.binding) {
        bind(step);
      }
      std::ranges::transform(step.group.request.symbols, step.symbols.begin(),
                             [&](int64_t id) { return symbols_[id]; });
      launches_[i] = {sizeof(TenonLaunch), static_cast<uint32_t>(step.symbols.size()),
                      step.symbols.data(), step.binding.get()};
    }
  }
  for (Segment& segment : segments_) {
    const Step& first = steps_[segment.first];
    if (runs_unchanged_ == 0) {
      segment.replay = nullptr;
    } else if (runs_unchanged_ == 1 && segment.count > 1) {
      segment.replay =
          first.device->record(std::span(launches_).subspan(segment.first, segment.count));
    }
  }
  runs_unchanged_ = std::min(runs_unchanged_ + 1, 2);
}

void Plan::transfer(const Node& node) {
  const StorageId from = node.inputs[0].storage;
  const StorageId to = node.outputs[0].storage;
  const uint64_t bytes = graph_.extent(from, symbols_).total();
  context_.device(graph_.storages[from].device).read(staging_.data(), regions_[from], bytes);
  context_.device(graph_.storages[to].device).write(regions_[to], staging_.data(), bytes);
}

void Plan::run(std::span<const int64_t> declared) {
  update(declared);
  for (const Segment& segment : segments_) {
    const Step& first = steps_[segment.first];
    if (first.kernel == nullptr) {
      transfer(first.group.nodes[0]);
    } else if (segment.replay) {
      first.device->launch(segment.replay);
    } else {
      for (const TenonLaunch& launch : std::span(launches_).subspan(segment.first, segment.count)) {
        first.device->launch(launch);
      }
    }
  }
}

}  // namespace tenon::core
