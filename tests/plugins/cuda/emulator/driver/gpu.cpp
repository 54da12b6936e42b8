// The entry points that find and describe the GPU, and its context.
#include "driver/gpu.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

namespace tenon::emulator {
namespace {

int number_from(const char* variable, int otherwise) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::atoi(value) : otherwise;
}

int attribute_of(const Gpu& gpu, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return gpu.architecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return gpu.architecture % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return gpu.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return gpu.shared_bytes();
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
      return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return UINT16_MAX;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
      return 1;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
      return 0;
    default:
      fail(CUDA_ERROR_INVALID_VALUE, "the emulator does not know device attribute ", attribute);
  }
}

void start_driver(Gpu& gpu) {
  gpu.architecture = number_from("TENON_TEST_CUDA_ARCHITECTURE", 80);
  gpu.multiprocessors = number_from("TENON_TEST_CUDA_MULTIPROCESSORS", 4);
  if (const char* file = std::getenv("TENON_TEST_CUDA_TRACE")) {
    gpu.trace_file = file;
  }
  if (gpu.shared_bytes() == 0 || gpu.multiprocessors < 2) {
    fail(CUDA_ERROR_NO_DEVICE, "set TENON_TEST_CUDA_ARCHITECTURE to 75, 80 or 90, and ",
         "TENON_TEST_CUDA_MULTIPROCESSORS to 2 or more");
  }
  // The plugin opens NVRTC by name alone, which finds a library that is already loaded.
  const std::string compiler = "$ORIGIN/libnvrtc.so." + std::to_string(CUDA_VERSION / 1000);
  if (dlopen(compiler.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
    fail(CUDA_ERROR_NO_DEVICE, "the stand-in for NVRTC did not load: ", dlerror());
  }
}

}  // namespace

// Never destroyed, since a plugin may release its memory while the process ends.
Gpu& Gpu::get() {
  static Gpu& gpu = *new Gpu;
  return gpu;
}

int Gpu::shared_bytes() const {
  switch (architecture) {
    case 75:
      return 64 << 10;
    case 80:
      return 163 << 10;
    case 90:
      return 227 << 10;
    default:
      return 0;
  }
}

extern "C" {

CUresult cuInit(unsigned /*flags*/) { return enter_driver(start_driver); }

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult result, const char** text) {
  *text = result == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory"
                                             : "the emulator failed, and gave its reason on stderr";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = 1;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = 0;
  return ordinal == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  return enter_driver([&](Gpu& gpu) { *value = attribute_of(gpu, attribute); });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  return enter_driver(
      [&](Gpu& gpu) { std::snprintf(name, length, "Emulated sm_%d", gpu.architecture); });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice /*device*/) {
  *uuid = {"tenon-emulator"};
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* address, int length, CUdevice /*device*/) {
  std::snprintf(address, length, "ffff:ff:00.0");
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  *context = reinterpret_cast<CUcontext>(&Gpu::get());
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) { return CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext /*context*/) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext* context) { return cuDevicePrimaryCtxRetain(context, 0); }

}  // extern "C"
}  // namespace tenon::emulator
