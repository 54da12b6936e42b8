// A vendor's shared library, opened at run time, so that a plugin also loads where it is missing.
// What includes this links ${CMAKE_DL_LIBS}.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <string>
#include <vector>

#include "tenon/sdk/error.hpp"

namespace tenon::sdk {

/// It is never closed: drivers leave threads and exit handlers behind.
class Library {
 public:
  /// Opens the first of the paths that loads. A bare name is looked for on the library path, and
  /// $ORIGIN stands for the plugin's own folder. `cure` and `status` are for the error of
  /// `require`.
  explicit Library(const std::vector<std::string>& paths, std::string cure = "update it",
                   TenonStatus status = TENON_UNAVAILABLE)
      : cure_(std::move(cure)), status_(status) {
    for (const std::string& path : paths) {
      handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (handle_ != nullptr) {
        path_ = path;
        return;
      }
      note_failure(path);
    }
  }

  bool is_open() const { return handle_ != nullptr; }
  /// Why it is not open, in the loader's words.
  const std::string& error() const { return error_; }
  /// The one of the paths that loaded, as it was given.
  const std::string& path() const { return path_; }

  /// Where the loader found it. Empty if it is not open.
  std::string file() const {
    const link_map* map = nullptr;
    const bool known = is_open() && dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0;
    return known ? map->l_name : "";
  }

  /// Null if the library lacks the function, or is not open.
  template <class Function>
  Function* find(const char* name) const {
    return is_open() ? reinterpret_cast<Function*>(dlsym(handle_, name)) : nullptr;
  }

  /// As `find`, but a missing function is an error.
  template <class Function>
  Function* require(const char* name) const {
    auto* function = find<Function>(name);
    if (function == nullptr) {
      fail(status_, path_, " lacks ", name, ": ", cure_);
    }
    return function;
  }

 private:
  /// A file that is there but does not load tells the user more than one that is missing.
  void note_failure(const std::string& path) {
    const char* said = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc's is per thread
    const std::string message = said != nullptr ? said : path;
    const std::string name = path.substr(path.rfind('/') + 1);
    if (error_.empty() || message.find(name + ": cannot open") == std::string::npos) {
      error_ = message;
    }
  }

  void* handle_ = nullptr;
  std::string path_;
  std::string error_;
  std::string cure_;
  TenonStatus status_;
};

}  // namespace tenon::sdk
