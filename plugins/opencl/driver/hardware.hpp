// What the drivers report of their devices. Finding it creates no context and compiles nothing.
#pragma once

#include "driver/api.hpp"
#include "driver/settings.hpp"
#include "plan/target.hpp"

namespace tenon::opencl {

/// Of a buffer's address, as the ABI promises.
constexpr uint64_t kBufferAlignment = 256;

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
