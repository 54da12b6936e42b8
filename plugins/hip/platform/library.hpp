// Finding a vendor's library at run time.
#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "tenon/sdk/error.hpp"

namespace tenon::hip {

/// It stays open to the end of the process, since HIP leaves threads behind.
class Library {
 public:
  /// Opens the first of the paths that it can. Otherwise it throws TENON_UNAVAILABLE, with what was
  /// sought, the loader's reason and the cure.
  Library(const std::vector<std::string>& paths, std::string_view sought, std::string_view cure) {
    std::string reason;
    for (const std::string& each : paths) {
      handle_ = dlopen(each.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (handle_ != nullptr) {
        path = each;
        return;
      }
      // A library that is there but does not load says more than one that is missing.
      const std::string message = dlerror();  // NOLINT(concurrency-mt-unsafe): it is per thread
      if (reason.empty() || !message.starts_with(each + ": cannot open")) {
        reason = message;
      }
    }
    sdk::fail(TENON_UNAVAILABLE, sought, " was not found (", reason, "): ", cure);
  }

  template <class Function>
  Function* function(const char* name) const {
    void* found = dlsym(handle_, name);
    if (found == nullptr) {
      sdk::fail(TENON_UNAVAILABLE, path, " lacks ", name, ": it is too old, or another library");
    }
    return reinterpret_cast<Function*>(found);
  }

  std::string path;

 private:
  void* handle_ = nullptr;
};

/// Each name by itself, under the root that `variable` gives, and under `usual_root`.
inline std::vector<std::string> library_paths(const std::vector<std::string>& names,
                                              const char* variable, const char* usual_root) {
  std::vector<std::string> folders{""};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment
  for (const char* root : {static_cast<const char*>(std::getenv(variable)), usual_root}) {
    if (root != nullptr && *root == '/') {
      folders.insert(folders.end(), {sdk::text(root, "/lib/"), sdk::text(root, "/lib64/")});
    }
  }
  std::vector<std::string> paths;
  for (const std::string& name : names) {
    for (const std::string& folder : folders) {
      paths.push_back(folder + name);
    }
  }
  return paths;
}

}  // namespace tenon::hip
