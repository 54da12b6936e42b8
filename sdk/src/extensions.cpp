// The ABI's extensions, over the classes of backend.hpp.
#include "handles.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::sdk::detail {
namespace {

TenonStatus record_replay(TenonDevice* device, const TenonLaunch* launches, uint32_t count,
                          uint32_t stride, TenonReplay** replay) {
  return call(device, [&] {
    auto recorded = std::make_shared<Recorded>();
    std::vector<Launch> steps;
    for (const TenonLaunch& launch : read_sized(launches, count, stride)) {
      const auto& bound = recorded->bound.emplace_back(sibling(*device, launch.binding, "binding"));
      steps.push_back({bound->binding, {launch.symbols, launch.symbols + launch.symbol_count}});
      check_launch(*bound, steps.back().symbols);
    }
    recorded->replay = device->inner->record(std::move(steps));
    *replay = new TenonReplay{{device->opening, std::move(recorded)}};
  });
}

TenonStatus launch_replay(TenonQueue* queue, TenonReplay* replay) {
  return call(queue, [&] { queue->inner->replay(sibling(*queue, replay, "replay")->replay); });
}

TenonStatus choose_layout(TenonDevice* device, const TenonUse* uses, uint32_t count,
                          uint32_t stride, uint64_t* layout, uint64_t* bytes) {
  return call(device, [&] {
    std::vector<Use> copies;
    for (const TenonUse& use : read_sized(uses, count, stride)) {
      copies.push_back({Request::from_abi(use.request), static_cast<int32_t>(use.operand)});
      require(use.operand < copies.back().request.operand_count(), "a use names no operand");
    }
    const Layout chosen = copies.empty() ? Layout{} : device->inner->choose_layout(copies);
    *layout = chosen.id;
    *bytes = chosen.bytes;
  });
}

TenonStatus pack(TenonQueue* queue, const TenonValue* value, const void* data, const void* scales,
                 const void* tensor_scale, TenonRegion target) {
  return call(queue, [&] {
    require(target.offset % 256 == 0, "a packed constant must be aligned to 256 bytes");
    queue->inner->pack(Value::from_abi(value),
                       {static_cast<const std::byte*>(data), static_cast<const std::byte*>(scales),
                        static_cast<const std::byte*>(tensor_scale)},
                       checked(*queue->opening, target, 0));
  });
}

TenonStatus record_timestamp(TenonQueue* queue, TenonEvent** event) {
  return call(queue,
              [&] { *event = new TenonEvent{{queue->opening, queue->inner->record(true)}}; });
}

TenonStatus elapsed(TenonEvent* start, TenonEvent* end, double* seconds) {
  return call(end, [&] { *seconds = end->inner->seconds_since(*sibling(*end, start, "event")); });
}

TenonStatus submit_fault(TenonQueue* queue) {
  return call(queue, [&] { queue->inner->submit_fault(); });
}

constexpr TenonFaultExtension kFaults{sizeof(TenonFaultExtension), 0, submit_fault};
constexpr TenonReplayExtension kReplay{sizeof(TenonReplayExtension), 0, record_replay,
                                       [](TenonReplay* replay) { delete replay; }, launch_replay};
constexpr TenonPackingExtension kPacking{sizeof(TenonPackingExtension), 0, choose_layout, pack};
constexpr TenonTimestampExtension kTimestamps{sizeof(TenonTimestampExtension), 0, record_timestamp,
                                              elapsed};

}  // namespace

const void* find_extension(TenonDevice* device, const char* name, uint32_t version) {
  const Extensions offered = device->inner->extensions();
  const std::string_view wanted = name != nullptr ? name : "";
  if (offered.replay && wanted == TENON_REPLAY_EXTENSION && version == TENON_REPLAY_VERSION) {
    return &kReplay;
  }
  if (offered.packing && wanted == TENON_PACKING_EXTENSION && version == TENON_PACKING_VERSION) {
    return &kPacking;
  }
  if (offered.timestamps && wanted == TENON_TIMESTAMP_EXTENSION &&
      version == TENON_TIMESTAMP_VERSION) {
    return &kTimestamps;
  }
  if (offered.faults && wanted == TENON_FAULT_EXTENSION && version == TENON_FAULT_VERSION) {
    return &kFaults;
  }
  return nullptr;
}

}  // namespace tenon::sdk::detail
