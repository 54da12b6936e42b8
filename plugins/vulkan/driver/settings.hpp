// The plugin's settings. docs/vulkan.md describes them.
#pragma once

#include <set>

#include "tenon/sdk/backend.hpp"

namespace tenon::vulkan {

struct Settings {
  /// Rejects a bad value.
  explicit Settings(const sdk::Host& host);

  bool allows(const char* feature) const { return !disabled.contains(feature); }
  /// Those that change kernels, as the end of a driver's description.
  std::string summary() const;

  std::set<std::string> disabled;
  std::set<std::string> emulated;
  std::optional<int64_t> plane_width;
  std::optional<int64_t> compute_units;
  std::optional<int64_t> max_allocation;
  std::optional<int64_t> submission_work;
};

}  // namespace tenon::vulkan
