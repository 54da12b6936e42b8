// Finding ROCm's libraries, or CUDA's on HIP's NVIDIA platform.
#pragma once

#include <cstdlib>
#include <string>
#include <vector>

#include "tenon/sdk/driver/library.hpp"

namespace tenon::hip {

/// Opens the first of the paths that it can. Otherwise it throws TENON_UNAVAILABLE, with what was
/// sought, the loader's reason and the cure.
inline sdk::Library open_library(const std::vector<std::string>& paths, std::string_view sought,
                                 std::string_view cure) {
  sdk::Library library(paths, "it is too old, or another library");
  if (!library.is_open()) {
    sdk::fail(TENON_UNAVAILABLE, sought, " was not found (", library.error(), "): ", cure);
  }
  return library;
}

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
