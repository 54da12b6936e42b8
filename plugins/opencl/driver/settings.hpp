// The plugin's own settings. docs/opencl.md describes them.
#pragma once

#include "tenon/sdk/backend.hpp"

namespace tenon::opencl {

/// Making them rejects a name or a number that means nothing.
struct Settings {
  const sdk::Host& host;
  std::set<std::string> disabled =
      host.list_setting("disable",
                        "planes, dot, matrices, ptx, half, exact_division, device_memory_scope, "
                        "command_buffers, packing");
  std::set<std::string> emulated = host.list_setting("emulate", "dot, matrices");
  std::optional<int64_t> plane_width = power_of_two("plane_width", 2, 128);
  int64_t max_allocation = host.positive_setting("max_allocation").value_or(INT64_MAX);
  int64_t max_cube_size = power_of_two("max_cube_size", 32, 1024).value_or(1024);

  bool allows(const char* feature) const { return !disabled.contains(feature); }

  std::optional<int64_t> power_of_two(const char* name, int64_t least, int64_t most) const {
    const std::optional<int64_t> value = host.integer_setting(name);
    sdk::require(
        !value || (*value >= least && *value <= most && std::has_single_bit<uint64_t>(*value)),
        "the setting ", name, " must be a power of two from ", least, " to ", most);
    return value;
  }
};

}  // namespace tenon::opencl
