// The plugin at TENON_TEST_DONOR, with one failure where its Cue says. For a test in another
// process, its device is lost once the file exists that TENON_TEST_LOSE_DEVICE names.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string_view>
#include <tuple>

#include "failing.hpp"

namespace tenon::test {
namespace {

Cue cue;
TenonPlugin donor;
TenonHost host;
std::mutex mutex;
std::set<const void*> objects;

bool fails(const char* entry) {
  const std::scoped_lock lock(mutex);
  static const char* const trigger = std::getenv("TENON_TEST_LOSE_DEVICE");
  if (trigger != nullptr && access(trigger, F_OK) == 0) {
    cue.failed = true;
    cue.status = TENON_DEVICE_FAILED;
  }
  const bool due = std::strcmp(entry, cue.entry) == 0 && ++cue.calls == cue.call;
  const bool lost = cue.failed && cue.status == TENON_DEVICE_FAILED;
  cue.failed = cue.failed || due;
  if (due || lost) {
    host.set_error(host.context, kPlantedCause);
  }
  return due || lost;
}

template <class Argument>
void note_made(Argument argument) {
  if constexpr (std::is_pointer_v<std::remove_pointer_t<Argument>> &&
                !std::is_same_v<Argument, void**>) {
    const std::scoped_lock lock(mutex);
    objects.insert(*argument);
    cue.live_objects = std::ssize(objects);
  }
}

/// An argument that points to a pointer receives a new object.
template <class... Arguments>
TenonStatus call(const char* entry, TenonStatus (*function)(Arguments...),
                 std::type_identity_t<Arguments>... arguments) {
  const TenonStatus status = fails(entry) ? cue.status : function(arguments...);
  if (status == TENON_OK) {
    (note_made(arguments), ...);
  }
  return status;
}

void note_released(const void* object) {
  const std::scoped_lock lock(mutex);
  objects.erase(object);
  cue.live_objects = std::ssize(objects);
}

template <auto Entry, class Object>
void release(Object* object) {
  note_released(object);
  (donor.*Entry)(object);
}

template <class Table>
Table original;

/// It also makes up the estimates, the free memory and the streams that the donor lacks.
template <class Table>
void let_fail(Table& table) {
#define TENON_MAY_FAIL(name, entry) \
  table.entry = [](auto... all) { return call(name, original<Table>.entry, all...); }
  if constexpr (std::is_same_v<Table, TenonReplayExtension>) {
    TENON_MAY_FAIL("replay_record", record);
    TENON_MAY_FAIL("replay_launch", launch);
    table.release = [](TenonReplay* replay) {
      note_released(replay);
      original<Table>.release(replay);
    };
  } else if constexpr (std::is_same_v<Table, TenonPackingExtension>) {
    TENON_MAY_FAIL("packing_choose", choose);
    TENON_MAY_FAIL("packing_pack", pack);
  } else if constexpr (std::is_same_v<Table, TenonTimestampExtension>) {
    TENON_MAY_FAIL("timestamp_record", record);
    TENON_MAY_FAIL("timestamp_elapsed", elapsed);
  } else if constexpr (std::is_same_v<Table, TenonEstimateExtension>) {
    original<Table>.estimate = [](auto... arguments) -> TenonStatus {
      *std::get<TenonEstimate*>(std::tuple(arguments...)) = {sizeof(TenonEstimate), 1, 1024, 0};
      return TENON_OK;
    };
    TENON_MAY_FAIL("estimate", estimate);
  } else if constexpr (std::is_same_v<Table, TenonTemperatureExtension>) {
    TENON_MAY_FAIL("temperature_read", read);
  } else if constexpr (std::is_same_v<Table, TenonMemoryExtension>) {
    original<Table>.free_bytes = [](TenonDevice*, uint64_t* bytes) -> TenonStatus {
      *bytes = 1 << 30;
      return TENON_OK;
    };
    TENON_MAY_FAIL("free_bytes", free_bytes);
  } else {
    original<Table>.wrap_stream = [](TenonDevice* device, void*, TenonQueue** queue) {
      return donor.queue_create(device, queue);
    };
    TENON_MAY_FAIL("wrap_memory", wrap_memory);
    TENON_MAY_FAIL("address", address);
    TENON_MAY_FAIL("wrap_stream", wrap_stream);
  }
#undef TENON_MAY_FAIL
}

template <class Table>
const void* failing(const void* given) {
  static const Table table = [&] {
    original<Table> = given != nullptr ? *static_cast<const Table*>(given) : Table{};
    Table changed = original<Table>;
    changed.size = sizeof changed;
    let_fail(changed);
    return changed;
  }();
  return &table;
}

const void* extension(TenonDevice* device, const char* name, uint32_t version) {
  const void* given = donor.extension(device, name, version);
  const std::map<std::string_view, const void* (*)(const void*)> wrappers{
      {TENON_REPLAY_EXTENSION, failing<TenonReplayExtension>},
      {TENON_PACKING_EXTENSION, failing<TenonPackingExtension>},
      {TENON_TIMESTAMP_EXTENSION, failing<TenonTimestampExtension>},
      {TENON_ESTIMATE_EXTENSION, failing<TenonEstimateExtension>},
      {TENON_TEMPERATURE_EXTENSION, failing<TenonTemperatureExtension>},
      {TENON_MEMORY_EXTENSION, failing<TenonMemoryExtension>},
      {TENON_EXTERNAL_EXTENSION, failing<TenonExternalExtension>}};
  return wrappers.contains(name) ? wrappers.at(name)(given) : given;
}

TenonPlugin wrapped() {
  TenonPlugin table = donor;
  table.name = "failing";
  table.instance_create = [](const TenonHost* given, TenonInstance** instance, uint32_t* count) {
    host = *given;
    return call("instance_create", donor.instance_create, given, instance, count);
  };
#define TENON_MAY_FAIL(entry) \
  table.entry = [](auto... arguments) { return call(#entry, donor.entry, arguments...); }
  TENON_MAY_FAIL(device_info);
  TENON_MAY_FAIL(device_create);
  TENON_MAY_FAIL(buffer_create);
  TENON_MAY_FAIL(queue_create);
  TENON_MAY_FAIL(queue_finish);
  TENON_MAY_FAIL(write);
  TENON_MAY_FAIL(read);
  TENON_MAY_FAIL(copy);
  TENON_MAY_FAIL(fill);
  TENON_MAY_FAIL(event_record);
  TENON_MAY_FAIL(event_wait);
  TENON_MAY_FAIL(queue_wait);
  TENON_MAY_FAIL(propose);
  TENON_MAY_FAIL(prepare);
  TENON_MAY_FAIL(bind);
  TENON_MAY_FAIL(launch);
#undef TENON_MAY_FAIL
  table.extension = extension;
  table.instance_release = release<&TenonPlugin::instance_release>;
  table.device_release = release<&TenonPlugin::device_release>;
  table.buffer_release = release<&TenonPlugin::buffer_release>;
  table.queue_release = release<&TenonPlugin::queue_release>;
  table.event_release = release<&TenonPlugin::event_release>;
  table.kernel_release = release<&TenonPlugin::kernel_release>;
  table.binding_release = release<&TenonPlugin::binding_release>;
  return table;
}

}  // namespace
}  // namespace tenon::test

tenon::test::Cue* tenon_failing_cue() { return &tenon::test::cue; }

const TenonPlugin* tenon_plugin(uint32_t major, uint32_t minor) {
  static const TenonPlugin table = [&] {
    void* library = dlopen(std::getenv("TENON_TEST_DONOR"), RTLD_NOW | RTLD_LOCAL);
    const auto entry = reinterpret_cast<decltype(&tenon_plugin)>(dlsym(library, "tenon_plugin"));
    tenon::test::donor = *entry(major, minor);
    return tenon::test::wrapped();
  }();
  return &table;
}
