// A plugin as C++ classes. Derive from these, and return `plugin_table<Instance>()` from
// `tenon_plugin`. The SDK owns the handles, checks arguments, validates requests and turns
// exceptions into statuses. abi/table.h and abi/extensions.h state each function's contract.
#pragma once

#include <functional>
#include <mutex>
#include <set>

#include "tenon/plugin.h"
#include "tenon/sdk/error.hpp"
#include "tenon/sdk/request.hpp"

namespace tenon::sdk {

std::string in_lower_case(std::string letters);

/// The host's services.
class Host {
 public:
  explicit Host(const TenonHost* host);

  void log(TenonLogLevel level, const std::string& message) const {
    host_.log(host_.context, level, message.c_str());
  }
  void set_error(const char* message) const { host_.set_error(host_.context, message); }
  std::optional<std::string> setting(const char* name) const {
    const char* value = host_.setting != nullptr ? host_.setting(host_.context, name) : nullptr;
    return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
  }
  /// In lower case.
  std::optional<std::string> word_setting(const char* name) const {
    const std::optional<std::string> value = setting(name);
    return value ? in_lower_case(*value) : value;
  }
  /// Rejects a setting that is no whole number.
  std::optional<int64_t> integer_setting(const char* name) const;
  std::optional<int64_t> positive_setting(const char* name) const;
  /// The words of a list such as "dot, matrices". Rejects one that the list `choices` lacks.
  std::set<std::string> list_setting(const char* name, std::string_view choices) const;
  std::optional<std::string> cache_load(std::string_view key) const;
  void cache_store(std::string_view key, std::string_view bytes) const;
  /// What the cache has under the key, or else what `make` gives, which is then stored.
  std::string cached(std::string_view key, const std::function<std::string()>& make) const;

 private:
  TenonHost host_;
};

/// A base for what owns a handle, or is pointed at.
class NotCopyable {
 public:
  NotCopyable() = default;
  NotCopyable(const NotCopyable&) = delete;
  NotCopyable& operator=(const NotCopyable&) = delete;
};

/// What every object of a plugin is: shared, and never copied. The SDK destroys each before its
/// device, and each device before its instance, so plain references upwards are safe.
class Object : NotCopyable {
 public:
  virtual ~Object() = default;
};

class Buffer : public Object {
 public:
  /// For the external extension.
  virtual void* native() const { decline("the device gives no addresses"); }

  /// In bytes. The SDK sets it for each buffer that the host is given.
  uint64_t size = 0;
};

struct Region {
  std::shared_ptr<Buffer> buffer;
  uint64_t offset = 0;

  /// Rejects a packed constant of so many bytes that would leave the buffer.
  void require_room(uint64_t bytes) const {
    require(bytes <= buffer->size - offset, "a packed constant takes ", bytes,
            " bytes, and its buffer has room for ", buffer->size - offset);
  }
};

/// The memory of one operand.
struct Tensor {
  Region data;
  Region scales;
  Region tensor_scale;
};

/// The SDK keeps a binding's kernel and buffers for as long as the host holds the binding or a
/// replay of it. A queue that runs work later keeps what that work needs by itself.
class Binding : public Object {};

class Kernel : public Object {
 public:
  uint32_t dispatch_count = 1;
  uint64_t scratch_bytes = 0;
  uint64_t persistent_bytes = 0;

  virtual std::shared_ptr<Binding> bind(std::span<const Tensor> operands, const Region& scratch,
                                        const Region& persistent) const = 0;
};

class Event : public Object {
 public:
  virtual void wait() = 0;
  /// For the timestamp extension.
  virtual double seconds_since(Event& /*start*/) { decline("the device has no timestamps"); }
};

struct Launch {
  std::shared_ptr<Binding> binding;
  std::vector<int64_t> symbols;
};

class Replay : public Object {};

class Scene : public Object {
 public:
  int64_t address = 0;
};

class Queue : public Object {
 public:
  virtual void write(const Region& target, std::span<const std::byte> source) = 0;
  virtual void read(std::span<std::byte> target, const Region& source) = 0;
  virtual void copy(const Region& target, const Region& source, uint64_t bytes) = 0;
  virtual void fill(const Region& target, uint8_t value, uint64_t bytes) = 0;
  virtual void launch(const std::shared_ptr<Binding>& binding, SymbolValues symbols) = 0;
  virtual std::shared_ptr<Event> record(bool timed) = 0;
  virtual void wait(const std::shared_ptr<Event>& event) = 0;
  virtual void finish() = 0;

  /// For the external, scene, fault, replay and packing extensions.
  virtual void* native() const { decline("the device has no streams"); }
  virtual std::shared_ptr<Scene> build_scene(const Region& /*triangles*/, uint64_t /*count*/) {
    decline("the device has no ray queries");
  }
  virtual void submit_fault() { decline("the device injects no faults"); }
  virtual void replay(const std::shared_ptr<Replay>&) { decline("the device does not replay"); }
  virtual void pack(const Value&, QuantizedParts<const std::byte> /*source*/,
                    const Region& /*target*/) {
    decline("the device does not pack");
  }
};

struct Use {
  Request request;
  int32_t operand = 0;
};

struct Layout {
  uint64_t id = 0;
  uint64_t bytes = 0;
};

struct Extensions {
  bool replay = false;
  bool packing = false;
  bool timestamps = false;
  bool faults = false;
  bool estimates = false;
  bool temperature = false;
  bool scenes = false;
  bool external = false;
  bool memory = false;
};

/// TenonEstimate, as a value.
struct Estimate {
  int64_t cube_size = 0;
  int64_t cube_count = 0;
  int64_t shared_bytes = 0;
};

class Device : public Object {
 public:
  virtual std::shared_ptr<Buffer> allocate(uint64_t bytes) = 0;
  virtual std::shared_ptr<Queue> create_queue() = 0;
  /// Returns at least one candidate, or declines.
  virtual std::vector<Candidate> propose(const Request& request) = 0;
  /// The candidate is one that `propose` gave, and the schedule lies on its axes. The request lives
  /// as long as the host holds the kernel or anything made from it.
  virtual std::shared_ptr<Kernel> prepare(const Request& request, const Candidate& candidate,
                                          const Schedule& schedule) = 0;

  virtual Extensions extensions() const { return {}; }
  /// For the external, estimate, temperature, memory, replay and packing extensions.
  virtual std::shared_ptr<Buffer> wrap_memory(void* /*address*/, uint64_t /*bytes*/) {
    decline("the device takes no memory of the caller's");
  }
  virtual std::shared_ptr<Queue> wrap_stream(void*) { decline("the device has no streams"); }
  virtual Estimate estimate(const Request&, const Candidate&, const Schedule&, SymbolValues) {
    decline("the device gives no estimates");
  }
  virtual double temperature() { fail(TENON_UNAVAILABLE, "the device has no sensor"); }
  virtual uint64_t free_bytes() { fail(TENON_UNAVAILABLE, "the driver does not say what is free"); }
  virtual std::shared_ptr<Replay> record(std::vector<Launch>) {
    decline("the device does not replay");
  }
  virtual Layout choose_layout(std::span<const Use>) { return {}; }
};

/// A derived class is constructed from a `const Host&` that outlives it. The constructor throws
/// TENON_UNAVAILABLE if there is no driver or no device.
class Instance : public Object {
 public:
  virtual uint32_t device_count() const = 0;
  virtual TenonDeviceInfo device_info(uint32_t index) const = 0;
  virtual std::shared_ptr<Device> open(uint32_t index) = 0;
};

/// An instance whose constructor lists its devices. Openings that overlap share one Device.
class DeviceList : public Instance {
 public:
  uint32_t device_count() const override { return devices.size(); }
  TenonDeviceInfo device_info(uint32_t index) const override { return devices[index].info; }
  std::shared_ptr<Device> open(uint32_t index) override;

 protected:
  struct Listed {
    TenonDeviceInfo info;
    std::function<std::shared_ptr<Device>()> open;  // called by one thread at a time
    std::weak_ptr<Device> opened{};
  };

  std::vector<Listed> devices;

 private:
  std::mutex opening_;
};

namespace detail {
using InstanceFactory = std::unique_ptr<Instance> (*)(const Host&);
TenonStatus create_instance(InstanceFactory factory, const TenonHost* host,
                            TenonInstance** instance, uint32_t* device_count);
TenonPlugin table_without_instance(const char* name, const char* version, uint32_t rank);
}  // namespace detail

/// The table of a plugin whose instances are of the class `Derived`. The strings are literals.
template <class Derived>
const TenonPlugin* plugin_table(const char* name, const char* version, uint32_t rank) {
  static const TenonPlugin table = [&] {
    TenonPlugin filled = detail::table_without_instance(name, version, rank);
    filled.instance_create = [](const TenonHost* host, TenonInstance** instance, uint32_t* count) {
      const auto factory = [](const Host& services) -> std::unique_ptr<Instance> {
        return std::make_unique<Derived>(services);
      };
      return detail::create_instance(factory, host, instance, count);
    };
    return filled;
  }();
  return &table;
}

}  // namespace tenon::sdk
