// One GPU's primary context, with what all its openings share: kernels, memory, and failure.
#pragma once

#include <atomic>

#include "driver/driver.hpp"
#include "tenon/sdk/backend.hpp"
#include "tenon/sdk/driver/module_cache.hpp"

namespace tenon::cuda {

/// One source's kernel. It stays loaded while it is held, and for the work submitted by then.
struct Module {
  CUmodule handle = nullptr;
  CUfunction function = nullptr;
  int most_shared_bytes = 0;  // that a launch may ask for, beside what the source declares
};

/// While the application captures a stream, on any thread, allocating and waiting fail and spoil
/// its capture. This exempts the calling thread for a scope.
class RelaxedCapture : NotCopyable {
 public:
  explicit RelaxedCapture(const Driver& driver)
      : driver_(driver), exchanged_(driver.exchange_capture_mode(&mode_) == CUDA_SUCCESS) {}
  ~RelaxedCapture() {
    if (exchanged_) {
      driver_.exchange_capture_mode(&mode_);
    }
  }

 private:
  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool exchanged_;
};

class Allocator;
class Streams;

/// Thread-safe. The driver is called only under a Current.
class Context {
 public:
  Context(const Driver& opened, const Compiler& compiler, const Host& host, CUdevice device,
          const Target& device_target);
  ~Context();

  /// Throws for an error, and remembers one that has spoiled the context.
  void check(CUresult result, std::string_view action);
  /// Compiles and loads a kernel, unless its source is loaded.
  std::shared_ptr<const Module> module_for(const Dispatch& dispatch);

  Streams& streams() { return *streams_; }
  Allocator& allocator() { return *allocator_; }

  /// Runs `release` in this context, whatever state it is in.
  template <class Release>
  void clean_up(Release release) noexcept {
    if (driver.push_context(context_) == CUDA_SUCCESS) {
      const RelaxedCapture relaxed(driver);
      release();
      CUcontext popped = nullptr;
      driver.pop_context(&popped);
    }
  }

  const Driver& driver;
  const Target target;

 private:
  friend class Current;

  using Modules = sdk::ModuleCache<Module>::Modules;

  void load(Module& loaded, const Dispatch& dispatch);
  /// Waits for the work that may use them.
  void unload(const Modules& modules);
  void close() noexcept;

  const Compiler& compiler_;
  const Host& host_;
  CUdevice device_;
  CUcontext context_ = nullptr;
  std::atomic<CUresult> failure_ = CUDA_SUCCESS;
  sdk::ModuleCache<Module> modules_;
  std::unique_ptr<Streams> streams_;
  std::unique_ptr<Allocator> allocator_;
};

/// Makes a context the thread's for a scope, and leaves the application's own as it was. It throws
/// if the device has failed.
class Current {
 public:
  /// Only with `kAnyCall` may the scope allocate, load or wait.
  enum Calls : uint8_t { kAnyCall, kOnlyLaunches };

  explicit Current(Context& context, Calls calls = kAnyCall);
  ~Current();

 private:
  const Driver& driver_;
  std::optional<RelaxedCapture> relaxed_;
};

/// Owns a handle of the driver's.
template <class Handle, CUresult (*Driver::*kRelease)(Handle)>
class Owned : NotCopyable {
 public:
  explicit Owned(Context& context) : context_(context) {}
  ~Owned() {
    if (handle_ != Handle{}) {
      context_.clean_up([this] { (context_.driver.*kRelease)(handle_); });
    }
  }

  Handle get() const { return handle_; }
  /// For the call that creates it.
  Handle* place() { return &handle_; }

 private:
  Context& context_;
  Handle handle_{};
};

/// A queue is a CUDA stream.
std::shared_ptr<Queue> make_queue(Context& context, std::optional<CUstream> given = {});

}  // namespace tenon::cuda
