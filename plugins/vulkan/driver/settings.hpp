// The plugin's settings. docs/vulkan.md describes them.
#pragma once

#include "tenon/sdk/backend.hpp"

namespace tenon::vulkan {

/// Making them rejects a bad value.
struct Settings {
  const sdk::Host& host;
  std::set<std::string> disabled = host.list_setting(
      "disable", "planes, dot, matrices, ray_query, device_memory_scope, unified_memory");
  std::set<std::string> emulated = host.list_setting("emulate", "dot, matrices");
  std::optional<int64_t> plane_width = host.positive_setting("plane_width");
  std::optional<int64_t> compute_units = host.positive_setting("compute_units");
  std::optional<int64_t> max_allocation = host.positive_setting("max_allocation");
  std::optional<int64_t> submission_work = host.positive_setting("submission_work");

  bool allows(const char* feature) const { return !disabled.contains(feature); }

  /// Those that change kernels, as the end of a driver's description.
  std::string summary() const {
    std::string all = plane_width ? sdk::text(", planes of ", *plane_width) : "";
    all += compute_units ? sdk::text(", ", *compute_units, " compute units") : "";
    for (const std::string& name : disabled) {
      all += ", no " + name;
    }
    for (const std::string& name : emulated) {
      all += ", emulated " + name;
    }
    return all;
  }
};

}  // namespace tenon::vulkan
