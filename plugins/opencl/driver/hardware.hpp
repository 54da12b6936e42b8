// What the drivers report of their devices. Finding it creates no context and compiles nothing.
#pragma once

#include "driver/api.hpp"
#include "plan/target.hpp"

namespace tenon::opencl {

/// Of a buffer's address, as the ABI promises.
constexpr uint64_t kBufferAlignment = 256;

/// docs/opencl.md describes them. Making them rejects a name or a number that means nothing.
struct Settings {
  const Host& host;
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
    require(!value || (*value >= least && *value <= most && std::has_single_bit<uint64_t>(*value)),
            "the setting ", name, " must be a power of two from ", least, " to ", most);
    return value;
  }
};

struct Hardware {
  /// Its strings point into this object.
  TenonDeviceInfo info() const;

  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  std::string name;
  std::string driver;
  std::string pci_address;
  TenonDeviceInfo limits{};
  size_t parameter_bytes = 0;
  /// What each buffer takes more, where the driver aligns its address to less than the ABI.
  uint64_t buffer_padding = 0;
  int64_t most_global_size = INT64_MAX;  // along one axis
  std::string later_language;            // as -cl-std names it, if there is one after 1.2
  bool command_buffers = false;
  /// NVIDIA's driver reports 256 work-items for kernels that it runs with more.
  bool understates_work_group_size = false;

  /// What the device's extensions and vendor promise. Opening it tries the instructions.
  Tier tier;
  std::vector<Dot> dots;  // to try in this order
};

/// The usable devices of every platform. Throws TENON_UNAVAILABLE, with the reasons, for none.
std::vector<Hardware> find_hardware(const Api& api, const Host& host, const Settings& settings);

}  // namespace tenon::opencl
