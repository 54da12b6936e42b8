// The GPUs on the PCI bus, which Linux lists whether or not they have a driver.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace tenon::sdk {

struct PciGpu {
  std::string address;  // "0000:3b:00.0"
  const char* vendor;
  const char* drivers;  // what to install for it
};

/// It leaves out the display chips of servers and virtual machines, which cannot compute.
inline std::vector<PciGpu> pci_gpus(const std::filesystem::path& bus = "/sys/bus/pci/devices") {
  constexpr uint32_t kDisplay = 0x03;
  constexpr uint32_t kAccelerator = 0x12;
  constexpr uint32_t kNvidia = 0x10de;
  constexpr uint32_t kAmd = 0x1002;
  constexpr uint32_t kIntel = 0x8086;
  std::vector<PciGpu> gpus;
  std::error_code error;
  for (std::filesystem::directory_iterator each(bus, error), end; !error && each != end;
       each.increment(error)) {
    const auto number = [&](const char* name) {
      uint32_t value = 0;
      std::ifstream(each->path() / name) >> std::hex >> value;
      return value;
    };
    const uint32_t kind = number("class") >> 16;
    // AMD's Instinct cards count as accelerators. Intel's accelerators are no GPUs.
    const uint32_t vendor = kind == kDisplay || kind == kAccelerator ? number("vendor") : 0;
    const std::string address = each->path().filename();
    if (vendor == kNvidia) {
      gpus.push_back({address, "NVIDIA", "NVIDIA's driver, version 525 or later"});
    } else if (vendor == kAmd) {
      gpus.push_back({address, "AMD", "ROCm 6 or 7, or Mesa's Vulkan driver"});
    } else if (vendor == kIntel && kind == kDisplay) {
      gpus.push_back({address, "Intel", "Mesa's Vulkan driver, or Intel's OpenCL driver"});
    }
  }
  return gpus;
}

}  // namespace tenon::sdk
