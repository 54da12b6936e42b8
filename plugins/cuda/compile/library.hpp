// A vendor's shared library, opened at run time.
#pragma once

#include <dlfcn.h>

#include <string>

#include "tenon/sdk/error.hpp"

namespace tenon::cuda {

/// It is never closed: NVIDIA's libraries leave threads and exit handlers behind.
class Library {
 public:
  explicit Library(std::string path)
      : path_(std::move(path)), handle_(dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) {
      const char* message = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc's is per thread
      error_ = message != nullptr ? message : path_;
    }
  }

  bool is_open() const { return handle_ != nullptr; }
  const std::string& error() const { return error_; }

  /// Null if the library lacks it.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(handle_, name));
  }

  template <class Function>
  Function* require(const char* name) const {
    auto* function = find<Function>(name);
    if (function == nullptr) {
      sdk::fail(TENON_DEVICE_FAILED, path_, " lacks ", name,
                ": update it to CUDA 12 (driver 525) or later");
    }
    return function;
  }

 private:
  std::string path_;
  void* handle_;
  std::string error_;
};

}  // namespace tenon::cuda
