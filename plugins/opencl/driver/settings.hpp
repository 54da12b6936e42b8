// The plugin's own settings. docs/opencl.md describes them.
#pragma once

#include <set>

#include "tenon/sdk/backend.hpp"

namespace tenon::opencl {

struct Settings {
  /// Rejects a name or a number that means nothing.
  explicit Settings(const sdk::Host& host);

  bool allows(const char* feature) const { return !disabled.contains(feature); }

  std::set<std::string> disabled;
  std::set<std::string> emulated;
  std::optional<int64_t> plane_width;
  int64_t max_allocation = INT64_MAX;
  int64_t max_cube_size = 1024;
};

}  // namespace tenon::opencl
