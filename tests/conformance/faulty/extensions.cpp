// Faults that only an extension can show. They need a wrapped plugin that offers it.
#include <utility>

#include "fault.hpp"

namespace tenon::faulty {
namespace {

const TenonReplayExtension& correct_replay(TenonDevice* device) {
  return *static_cast<const TenonReplayExtension*>(
      correct().extension(device, TENON_REPLAY_EXTENSION, TENON_REPLAY_VERSION));
}

TenonStatus record_and_run(TenonDevice* device, const TenonLaunch* launches, uint32_t count,
                           uint32_t stride, TenonReplay** replay) {
  TenonQueue* queue = nullptr;
  correct().queue_create(device, &queue);
  for (uint32_t i = 0; i < count; ++i) {
    const auto& each = *reinterpret_cast<const TenonLaunch*>(
        reinterpret_cast<const char*>(launches) + size_t{i} * stride);
    correct().launch(queue, each.binding, each.symbols, each.symbol_count);
  }
  correct().queue_finish(queue);
  correct().queue_release(queue);
  return correct_replay(device).record(device, launches, count, stride, replay);
}

void runs_while_recording(TenonPlugin& table) {
  table.extension = [](TenonDevice* device, const char* name, uint32_t version) -> const void* {
    const void* found = correct().extension(device, name, version);
    if (found != &correct_replay(device)) {
      return found;
    }
    static TenonReplayExtension eager = correct_replay(device);
    eager.record = record_and_run;
    return &eager;
  };
}

void forgets_a_sticky_error(TenonPlugin& table) {
  table.queue_finish = [](TenonQueue* queue) -> TenonStatus {
    static bool reported = false;
    const TenonStatus status = correct().queue_finish(queue);
    if (status == TENON_DEVICE_FAILED && std::exchange(reported, true)) {
      return TENON_OK;
    }
    return status;
  };
}

}  // namespace

Faults extension_faults() {
  return {{"runs_while_recording", runs_while_recording},
          {"forgets_a_sticky_error", forgets_a_sticky_error}};
}

}  // namespace tenon::faulty
