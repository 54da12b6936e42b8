// One GPU's primary context, with what all its openings share: loaded kernels, and failure.
#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "compile/compiler.hpp"
#include "driver/driver.hpp"
#include "tenon/sdk/backend.hpp"

namespace tenon::cuda {

/// Thread-safe. The driver is called only under a Current.
class Context {
 public:
  Context(const Driver& opened, const Compiler& compiler, const Host& host, CUdevice device,
          const Target& device_target);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  /// Throws for an error, and remembers one that has spoiled the context.
  void check(CUresult result, std::string_view action);
  /// Compiles and loads a kernel, once for each source.
  CUfunction function(const Dispatch& dispatch);

  /// Runs `release` in this context, whatever state it is in.
  template <class Release>
  void clean_up(Release release) noexcept {
    if (driver.push_context(context_) == CUDA_SUCCESS) {
      release();
      CUcontext popped = nullptr;
      driver.pop_context(&popped);
    }
  }

  const Driver& driver;
  const Target target;

 private:
  friend class Current;

  struct Module {
    std::mutex loading;
    CUmodule module = nullptr;
    CUfunction function = nullptr;
  };

  std::string image(const Dispatch& dispatch) const;
  void load(Module& loaded, const Dispatch& dispatch);

  const Compiler& compiler_;
  const Host& host_;
  CUdevice device_;
  CUcontext context_ = nullptr;
  std::atomic<CUresult> failure_ = CUDA_SUCCESS;
  std::mutex modules_mutex_;
  std::unordered_map<std::string, Module> modules_;
};

/// Makes a context the thread's for a scope, and leaves the application's own as it was. It throws
/// if the device has failed.
class Current {
 public:
  explicit Current(Context& context);
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current();

 private:
  const Driver& driver_;
};

/// Owns a handle of the driver's.
template <class Handle, CUresult (*Driver::*kRelease)(Handle)>
class Owned {
 public:
  explicit Owned(Context& context) : context_(context) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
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

}  // namespace tenon::cuda
