// An open GPU: its failure, its memory, and the ownership of HIP's handles.
#pragma once

#include <atomic>
#include <mutex>

#include "driver/hardware.hpp"

namespace tenon::hip {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

/// Makes a GPU the thread's current one for a while, since the application may use HIP too.
class Selection {
 public:
  Selection(const Api& api, int ordinal);
  Selection(const Selection&) = delete;
  Selection& operator=(const Selection&) = delete;
  ~Selection();

  hipError_t result;

 private:
  const Api& api_;
  int earlier_ = -1;
};

class Context {
 public:
  Context(const Api& functions, const Hardware& described) : api(functions), hardware(described) {}

  /// Calls a function of HIP on this GPU. Throws if it fails, or if earlier work has.
  template <class... Parameters>
  void call(std::string_view action, hipError_t (*function)(Parameters...),
            std::type_identity_t<Parameters>... arguments) {
    check(failure_, "earlier work");
    const Selection selection(api, hardware.ordinal);
    check(selection.result == hipSuccess ? function(arguments...) : selection.result, action);
  }

  /// Calls a function whose first parameter takes a new handle.
  template <class Handle, class... Parameters>
  Owned<Handle> create(std::string_view action, hipError_t (*destroy)(Handle),
                       hipError_t (*function)(Handle*, Parameters...),
                       std::type_identity_t<Parameters>... arguments) {
    Handle handle = nullptr;
    call(action, function, &handle, arguments...);
    return own(handle, destroy);
  }

  /// Any handle but an event's is destroyed only when the GPU has done all its work.
  template <class Handle>
  Owned<Handle> own(Handle handle, hipError_t (*destroy)(Handle)) {
    return {handle, [this, destroy](Handle owned) {
              const Selection selection(api, hardware.ordinal);
              std::unique_lock lock(capturing(), std::defer_lock);
              if constexpr (!std::is_same_v<Handle, hipEvent_t>) {
                lock.lock();
                note(api.hipDeviceSynchronize());
              }
              note(destroy(owned));
            }};
  }

  /// Its work does not wait for HIP's default stream.
  Owned<hipStream_t> create_stream();
  Owned<hipEvent_t> create_event(bool timed);

  /// Held while a stream is being captured, which a wait for the whole GPU would spoil.
  static std::recursive_mutex& capturing();

  const Api& api;
  const Hardware& hardware;

 private:
  /// Keeps a result that reports failed work, and says whether it does.
  bool note(hipError_t result);
  void check(hipError_t result, std::string_view action);

  std::atomic<hipError_t> failure_ = hipSuccess;
};

class DeviceBuffer final : public Buffer {
 public:
  DeviceBuffer(Context& context, uint64_t size);

  /// Null for a region without a buffer.
  static std::byte* address(const Region& region);

  const uint64_t bytes;

 private:
  Owned<void*> memory_;
};

}  // namespace tenon::hip
