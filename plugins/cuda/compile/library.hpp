// NVIDIA's libraries: the driver, NVRTC and NVML.
#pragma once

#include "tenon/sdk/driver/library.hpp"

namespace tenon::cuda {

inline sdk::Library open_library(const std::string& path) {
  return sdk::Library({path}, "update it to CUDA 12 (driver 525) or later", TENON_DEVICE_FAILED);
}

}  // namespace tenon::cuda
