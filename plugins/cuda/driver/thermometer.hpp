// A GPU's temperature, from NVML. The library is opened when it is first asked.
#pragma once

#include <mutex>
#include <string>

namespace tenon::cuda {

class Thermometer {
 public:
  explicit Thermometer(std::string pci_address) : pci_address_(std::move(pci_address)) {}

  /// Throws TENON_UNAVAILABLE without NVML or a sensor.
  double celsius();

 private:
  std::string pci_address_;
  std::once_flag opened_;
  void* device_ = nullptr;
  int (*read_)(void* device, int sensor, unsigned* celsius) = nullptr;
};

}  // namespace tenon::cuda
