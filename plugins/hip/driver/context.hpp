// An open GPU: its failure, its memory, its modules, and the ownership of HIP's handles.
#pragma once

#include <atomic>

#include "driver/hardware.hpp"
#include "tenon/sdk/driver/module_cache.hpp"

namespace tenon::hip {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

/// Makes a GPU the thread's current one for a while, since the application may use HIP too.
class Selection : NotCopyable {
 public:
  // Selecting even the current GPU gives a new thread its context on the NVIDIA platform.
  Selection(const Api& api, int ordinal) : api_(api) {
    if (api.hipGetDevice(&earlier_) != hipSuccess || earlier_ == ordinal) {
      earlier_ = -1;
    }
    result = api.hipSetDevice(ordinal);
  }

  ~Selection() {
    if (earlier_ >= 0) {
      static_cast<void>(api_.hipSetDevice(earlier_));
    }
  }

  hipError_t result;

 private:
  const Api& api_;
  int earlier_ = -1;
};

/// While the application captures a stream, on any thread, allocating and waiting fail and spoil
/// its capture. This exempts the calling thread for a while.
class RelaxedCapture : NotCopyable {
 public:
  explicit RelaxedCapture(const Api& api)
      : api_(api), exchanged_(api.hipThreadExchangeStreamCaptureMode(&mode_) == hipSuccess) {}
  ~RelaxedCapture() {
    if (exchanged_) {
      static_cast<void>(api_.hipThreadExchangeStreamCaptureMode(&mode_));
    }
  }

 private:
  const Api& api_;
  hipStreamCaptureMode mode_ = hipStreamCaptureModeRelaxed;
  bool exchanged_;
};

/// One source's kernel. It stays loaded while it is held, and for the work submitted by then.
struct Module {
  std::string code;  // HIP may read it until the module is unloaded
  Owned<hipModule_t> handle;
  hipFunction_t function = nullptr;
};

class Context {
 public:
  Context(const Api& functions, const Host& host, const Hardware& described)
      : api(functions), hardware(described), host_(host) {}

  /// Calls a function of HIP on this GPU. Throws if it fails, or if earlier work has.
  template <class... Parameters>
  void call(std::string_view action, hipError_t (*function)(Parameters...),
            std::type_identity_t<Parameters>... arguments) {
    const RelaxedCapture relaxed(api);
    launch(action, function, arguments...);
  }

  /// As `call`, for a function that neither allocates nor waits.
  template <class... Parameters>
  void launch(std::string_view action, hipError_t (*function)(Parameters...),
              std::type_identity_t<Parameters>... arguments) {
    check(failure_, "earlier work");
    check(attempt(function, arguments...), action);
  }

  /// Calls a function even on a GPU that has failed, and keeps a result that says that it has.
  template <class... Parameters>
  hipError_t attempt(hipError_t (*function)(Parameters...),
                     std::type_identity_t<Parameters>... arguments) noexcept {
    const Selection selection(api, hardware.ordinal);
    const hipError_t result =
        selection.result == hipSuccess ? function(arguments...) : selection.result;
    if (result != hipSuccess) [[unlikely]] {
      note(result);
    }
    return result;
  }

  /// Throws for an error.
  void check(hipError_t result, std::string_view action) const;

  /// Calls a function whose first parameter takes a new handle.
  template <class Handle, class... Parameters>
  Owned<Handle> create(std::string_view action, hipError_t (*destroy)(Handle),
                       hipError_t (*function)(Handle*, Parameters...),
                       std::type_identity_t<Parameters>... arguments) {
    Handle handle = nullptr;
    call(action, function, &handle, arguments...);
    return own(handle, destroy);
  }

  /// Any handle but an event's is destroyed only when this context's streams have done their work.
  template <class Handle>
  Owned<Handle> own(Handle handle, hipError_t (*destroy)(Handle)) {
    return {handle, [this, destroy](Handle owned) {
              const RelaxedCapture relaxed(api);
              std::unique_lock lock(capturing(), std::defer_lock);
              if constexpr (!std::is_same_v<Handle, hipEvent_t>) {
                lock.lock();
                finish_streams();
              }
              if constexpr (std::is_same_v<Handle, hipStream_t>) {
                streams_.erase(owned);
              }
              static_cast<void>(attempt(destroy, owned));
            }};
  }

  /// Its work does not wait for HIP's default stream.
  Owned<hipStream_t> create_stream();
  Owned<hipEvent_t> create_event(bool timed);

  /// Loads a source, unless it is loaded. A failure to compile is TENON_COMPILE_FAILED, with the
  /// compiler's log.
  std::shared_ptr<const Module> module_for(const Dispatch& dispatch);

  /// Held while a stream is being captured, which a wait for it would spoil.
  static std::recursive_mutex& capturing() {
    static std::recursive_mutex mutex;
    return mutex;
  }

  const Api& api;
  const Hardware& hardware;

 private:
  void note(hipError_t error) noexcept;
  /// A wait for the whole GPU is refused while the application captures any stream.
  void finish_streams() noexcept {
    for (hipStream_t stream : streams_) {
      static_cast<void>(attempt(api.hipStreamSynchronize, stream));
    }
  }

  const Host& host_;
  std::atomic<hipError_t> failure_ = hipSuccess;
  std::set<hipStream_t> streams_;  // under `capturing`
  ModuleCache<Module> modules_;
};

std::shared_ptr<Queue> make_queue(Context& context);

class DeviceBuffer final : public Buffer {
 public:
  DeviceBuffer(Context& context, uint64_t bytes);

  /// Null for a region without a buffer.
  static std::byte* address(const Region& region) {
    const auto* buffer = static_cast<const DeviceBuffer*>(region.buffer.get());
    return buffer != nullptr ? static_cast<std::byte*>(buffer->memory_.get()) + region.offset
                             : nullptr;
  }

 private:
  Owned<void*> memory_;
};

}  // namespace tenon::hip
