// What HIP 5.2's headers for its NVIDIA platform need of CUDA 13. It comes before them.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <nvrtc.h>

namespace tenon::hip {

/// A function of NVIDIA's driver or of NVRTC. Throws TENON_UNAVAILABLE without the library.
void* nvidia_function(const char* name);

}  // namespace tenon::hip

// The headers call these directly, and a plugin that linked them would not load without a driver.
#define TENON_LATE(name)                                                   \
  (*[] {                                                                   \
    static void* const found = tenon::hip::nvidia_function(#name);         \
    return reinterpret_cast<decltype(&::name)>(found);                     \
  }())
