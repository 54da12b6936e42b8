// The plugin at TENON_TEST_DONOR, with one failure where its Cue says.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>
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
  if constexpr (std::is_pointer_v<std::remove_pointer_t<Argument>>) {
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

template <auto Entry, class Object>
void release(Object* object) {
  {
    const std::scoped_lock lock(mutex);
    objects.erase(object);
    cue.live_objects = std::ssize(objects);
  }
  (donor.*Entry)(object);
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
