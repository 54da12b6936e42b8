#include "driver/thermometer.hpp"

#include "compile/library.hpp"

namespace tenon::cuda {

double Thermometer::celsius() {
  constexpr int kSuccess = 0;
  constexpr int kChipSensor = 0;
  std::call_once(opened_, [&] {
    const sdk::Library nvml = open_library("libnvidia-ml.so.1");
    if (!nvml.is_open()) {
      return;
    }
    auto* start = nvml.find<int()>("nvmlInit_v2");
    auto* find = nvml.find<int(const char*, void**)>("nvmlDeviceGetHandleByPciBusId_v2");
    if (start != nullptr && find != nullptr && start() == kSuccess &&
        find(pci_address_.c_str(), &device_) == kSuccess) {
      read_ = nvml.find<int(void*, int, unsigned*)>("nvmlDeviceGetTemperature");
    }
  });
  unsigned degrees = 0;
  if (read_ == nullptr || read_(device_, kChipSensor, &degrees) != kSuccess) {
    sdk::fail(TENON_UNAVAILABLE, "NVML gives no temperature for the GPU at ", pci_address_);
  }
  return degrees;
}

}  // namespace tenon::cuda
