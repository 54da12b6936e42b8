// HIP 5.2's headers for its NVIDIA platform, fitted to CUDA 13 and to libraries that are opened
// late.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <nvrtc.h>

namespace tenon::hip {

/// A function of NVIDIA's driver or of NVRTC. Throws TENON_UNAVAILABLE without the library.
void* nvidia_function(const char* name);

}  // namespace tenon::hip

// The headers call these directly, and a plugin that linked them would not load without a driver.
#define TENON_LATE(name)                                           \
  (*[] {                                                           \
    static void* const found = tenon::hip::nvidia_function(#name); \
    return reinterpret_cast<decltype(&::name)>(found);             \
  }())
#define cuInit TENON_LATE(cuInit)
#define cuDeviceGetName TENON_LATE(cuDeviceGetName)
#define cuDeviceTotalMem_v2 TENON_LATE(cuDeviceTotalMem_v2)
#define cuModuleLoadData TENON_LATE(cuModuleLoadData)
#define cuModuleUnload TENON_LATE(cuModuleUnload)
#define cuModuleGetFunction TENON_LATE(cuModuleGetFunction)
#define cuLaunchKernel TENON_LATE(cuLaunchKernel)
#define nvrtcVersion TENON_LATE(nvrtcVersion)
#define nvrtcGetErrorString TENON_LATE(nvrtcGetErrorString)
#define nvrtcCreateProgram TENON_LATE(nvrtcCreateProgram)
#define nvrtcDestroyProgram TENON_LATE(nvrtcDestroyProgram)
#define nvrtcCompileProgram TENON_LATE(nvrtcCompileProgram)
#define nvrtcGetProgramLogSize TENON_LATE(nvrtcGetProgramLogSize)
#define nvrtcGetProgramLog TENON_LATE(nvrtcGetProgramLog)
#define nvrtcGetPTXSize TENON_LATE(nvrtcGetPTXSize)
#define nvrtcGetPTX TENON_LATE(nvrtcGetPTX)

// CUDA has removed or changed these. They only let functions compile that the plugin never calls.
#define cudaBindTexture(...) cudaErrorNotSupported
#define cudaBindTexture2D(...) cudaErrorNotSupported
#define cudaGetTextureAlignmentOffset(...) cudaErrorNotSupported
#define cudaLaunchCooperativeKernelMultiDevice(...) cudaErrorNotSupported
#define cudaMemAdvise(...) cudaErrorNotSupported
#define cudaMemPrefetchAsync(...) cudaErrorNotSupported
#define cuCtxCreate_v4(...) CUDA_ERROR_NOT_SUPPORTED
#define cudaDevAttrCooperativeMultiDeviceLaunch cudaDevAttrCooperativeLaunch
struct FormerDeviceProperties : cudaDeviceProp {
  int clockRate;
  int memoryClockRate;
  int computeMode;
  int cooperativeMultiDeviceLaunch;
  int kernelExecTimeoutEnabled;
};
#define cudaDeviceProp FormerDeviceProperties

#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

// The headers have these only for nvcc.
#define TENON_AS_IN_CUDA(name)                               \
  template <class... Parameters>                             \
  hipError_t hip##name(Parameters... arguments) {            \
    return hipCUDAErrorTohipError(cuda##name(arguments...)); \
  }
TENON_AS_IN_CUDA(ThreadExchangeStreamCaptureMode)
TENON_AS_IN_CUDA(StreamBeginCapture)
TENON_AS_IN_CUDA(StreamEndCapture)
TENON_AS_IN_CUDA(GraphInstantiateWithFlags)
TENON_AS_IN_CUDA(GraphLaunch)
TENON_AS_IN_CUDA(GraphExecDestroy)
TENON_AS_IN_CUDA(GraphDestroy)
