// The ABI's extensions, over the classes of backend.hpp.
#include "handles.hpp"
#include "tenon/abi/pinning.h"
#include "tenon/sdk/pinning.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::sdk::detail {
namespace {

void record_replay(TenonDevice& device, const TenonLaunch* launches, uint32_t count,
                   uint32_t stride, TenonReplay** replay) {
  auto recorded = std::make_shared<Recorded>();
  std::vector<Launch> steps;
  for (const TenonLaunch& launch : read_sized(launches, count, stride)) {
    const auto& bound = recorded->bound.emplace_back(sibling(device, launch.binding, "binding"));
    steps.push_back({bound->binding, {launch.symbols, launch.symbols + launch.symbol_count}});
    check_launch(*bound, steps.back().symbols);
  }
  recorded->replay = device.inner->record(std::move(steps));
  *replay = new TenonReplay{{device.opening, std::move(recorded)}};
}

void launch_replay(TenonQueue& queue, TenonReplay* replay) {
  queue.inner->replay(sibling(queue, replay, "replay")->replay);
}

void choose_layout(TenonDevice& device, const TenonUse* uses, uint32_t count, uint32_t stride,
                   uint64_t* layout, uint64_t* bytes) {
  std::vector<Use> copies;
  for (const TenonUse& use : read_sized(uses, count, stride)) {
    copies.push_back({Request::from_abi(use.request), static_cast<int32_t>(use.operand)});
    require(use.operand < copies.back().request.operand_count(), "a use names no operand");
  }
  const Layout chosen = copies.empty() ? Layout{} : device.inner->choose_layout(copies);
  *layout = chosen.id;
  *bytes = chosen.bytes;
}

void pack(TenonQueue& queue, const TenonValue* value, const void* data, const void* scales,
          const void* tensor_scale, TenonRegion target) {
  require(target.offset % 256 == 0, "a packed constant must be aligned to 256 bytes");
  queue.inner->pack(Value::from_abi(value),
                    {static_cast<const std::byte*>(data), static_cast<const std::byte*>(scales),
                     static_cast<const std::byte*>(tensor_scale)},
                    checked(*queue.opening, target, 0));
}

void record_timestamp(TenonQueue& queue, TenonEvent** event) {
  *event = new TenonEvent{{queue.opening, queue.inner->record(true)}};
}

void elapsed(TenonEvent& start, TenonEvent* end, double* seconds) {
  *seconds = sibling(start, end, "event")->seconds_since(*start.inner);
}

void submit_fault(TenonQueue& queue) { queue.inner->submit_fault(); }

void estimate(TenonDevice& device, const TenonRequest* request, const char* id,
              const int64_t* schedule, uint32_t axis_count, const int64_t* symbols,
              uint32_t symbol_count, TenonEstimate* result) {
  const Request copy = Request::from_abi(request);
  require(symbol_count == copy.symbols.size(), "the request has ", copy.symbols.size(),
          " symbols, and ", symbol_count, " values were given");
  const auto [cube_size, cube_count, shared_bytes] =
      device.inner->estimate(copy, scheduled(*device.inner, copy, id, {schedule, axis_count}),
                             {schedule, schedule + axis_count}, {symbols, symbol_count});
  write_sized(result, {0, static_cast<uint32_t>(cube_size), static_cast<uint64_t>(cube_count),
                       static_cast<uint64_t>(shared_bytes)});
}

void read_temperature(TenonDevice& device, double* celsius) {
  *celsius = device.inner->temperature();
}

void free_bytes(TenonDevice& device, uint64_t* bytes) { *bytes = device.inner->free_bytes(); }

void create_pinned(TenonDevice& device, uint64_t bytes, TenonBuffer** buffer, void** address) {
  auto pinned = dynamic_cast<Pinning&>(*device.inner).allocate_pinned(bytes);
  pinned->size = bytes;
  *address = pinned->native();
  *buffer = new TenonBuffer{{device.opening, std::move(pinned)}};
}

void create_scene(TenonQueue& queue, TenonRegion triangles, uint64_t count, TenonScene** scene,
                  int64_t* address) {
  constexpr uint64_t kTriangleBytes = 9 * sizeof(float);
  require(count > 0 && count <= INT32_MAX, "a scene cannot have ", count, " triangles");
  require(triangles.offset % sizeof(float) == 0, "triangles must be aligned to 4 bytes");
  auto built =
      queue.inner->build_scene(checked(*queue.opening, triangles, count * kTriangleBytes), count);
  *address = built->address;
  *scene = new TenonScene{{queue.opening, std::move(built)}};
}

void wrap_memory(TenonDevice& device, void* address, uint64_t bytes, TenonBuffer** buffer) {
  require(address != nullptr || bytes == 0, "the address is NULL");
  *buffer = new TenonBuffer{{device.opening, device.inner->wrap_memory(address, bytes)}};
  (*buffer)->inner->size = bytes;
}

void native_address(TenonBuffer& buffer, void** address) { *address = buffer.inner->native(); }

void wrap_stream(TenonDevice& device, void* stream, TenonQueue** queue) {
  *queue = new TenonQueue{{device.opening, device.inner->wrap_stream(stream)}};
}

void native_stream(TenonQueue& queue, void** stream) { *stream = queue.inner->native(); }

constexpr TenonEstimateExtension kEstimates{sizeof kEstimates, 0, entry<estimate>};
constexpr TenonTemperatureExtension kTemperature{sizeof kTemperature, 0, entry<read_temperature>};
constexpr TenonMemoryExtension kMemory{sizeof kMemory, 0, entry<free_bytes>};
constexpr TenonPinningExtension kPinning{sizeof kPinning, 0, entry<create_pinned>};
constexpr TenonSceneExtension kScenes{sizeof kScenes, 0, entry<create_scene>, release};
constexpr TenonFaultExtension kFaults{sizeof kFaults, 0, entry<submit_fault>};
constexpr TenonReplayExtension kReplay{sizeof kReplay, 0, entry<record_replay>, release,
                                       entry<launch_replay>};
constexpr TenonPackingExtension kPacking{sizeof kPacking, 0, entry<choose_layout>, entry<pack>};
constexpr TenonTimestampExtension kTimestamps{sizeof kTimestamps, 0, entry<record_timestamp>,
                                              entry<elapsed>};
constexpr TenonExternalExtension kExternal{sizeof kExternal,   0,
                                           entry<wrap_memory>, entry<native_address>,
                                           entry<wrap_stream>, entry<native_stream>};

}  // namespace

const void* find_extension(TenonDevice* device, const char* name, uint32_t version) {
  const Extensions offered = device->inner->extensions();
  const bool pins = dynamic_cast<Pinning*>(device->inner.get()) != nullptr;
  struct Entry {
    bool offered;
    std::string_view name;
    uint32_t version;
    const void* table;
  };
  for (const Entry& each : std::initializer_list<Entry>{
           {offered.replay, TENON_REPLAY_EXTENSION, TENON_REPLAY_VERSION, &kReplay},
           {offered.packing, TENON_PACKING_EXTENSION, TENON_PACKING_VERSION, &kPacking},
           {offered.timestamps, TENON_TIMESTAMP_EXTENSION, TENON_TIMESTAMP_VERSION, &kTimestamps},
           {offered.faults, TENON_FAULT_EXTENSION, TENON_FAULT_VERSION, &kFaults},
           {offered.estimates, TENON_ESTIMATE_EXTENSION, TENON_ESTIMATE_VERSION, &kEstimates},
           {offered.temperature, TENON_TEMPERATURE_EXTENSION, TENON_TEMPERATURE_VERSION,
            &kTemperature},
           {offered.memory, TENON_MEMORY_EXTENSION, TENON_MEMORY_VERSION, &kMemory},
           {pins, TENON_PINNING_EXTENSION, TENON_PINNING_VERSION, &kPinning},
           {offered.scenes, TENON_SCENE_EXTENSION, TENON_SCENE_VERSION, &kScenes},
           {offered.external, TENON_EXTERNAL_EXTENSION, TENON_EXTERNAL_VERSION, &kExternal},
       }) {
    if (each.offered && name != nullptr && each.name == name && each.version == version) {
      return each.table;
    }
  }
  return nullptr;
}

}  // namespace tenon::sdk::detail
