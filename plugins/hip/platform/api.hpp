// The functions of HIP and hipRTC that the plugin calls. amd.cpp or nvidia.cpp finds them.
#pragma once

#ifdef __HIP_PLATFORM_NVIDIA__
#include "platform/nvidia.hpp"
#else
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#endif

#include <cstdlib>

#include "tenon/sdk/backend.hpp"
#include "tenon/sdk/driver/library.hpp"

namespace tenon::hip {

// These are the same in ROCm 5.2, 6 and 7, and take no struct.
#define TENON_HIP_FUNCTIONS(X)                                                                    \
  X(hipInit, hipError_t(unsigned))                                                                \
  X(hipRuntimeGetVersion, hipError_t(int*))                                                       \
  X(hipGetErrorName, const char*(hipError_t))                                                     \
  X(hipGetLastError, hipError_t())                                                                \
  X(hipGetDeviceCount, hipError_t(int*))                                                          \
  X(hipGetDevice, hipError_t(int*))                                                               \
  X(hipSetDevice, hipError_t(int))                                                                \
  X(hipDeviceGetAttribute, hipError_t(int*, hipDeviceAttribute_t, int))                           \
  X(hipDeviceGetName, hipError_t(char*, int, hipDevice_t))                                        \
  X(hipDeviceGetPCIBusId, hipError_t(char*, int, int))                                            \
  X(hipDeviceTotalMem, hipError_t(size_t*, hipDevice_t))                                          \
  X(hipThreadExchangeStreamCaptureMode, hipError_t(hipStreamCaptureMode*))                        \
  X(hipMemGetInfo, hipError_t(size_t*, size_t*))                                                  \
  X(hipMalloc, hipError_t(void**, size_t))                                                        \
  X(hipFree, hipError_t(void*))                                                                   \
  X(hipHostMalloc, hipError_t(void**, size_t, unsigned))                                          \
  X(hipHostFree, hipError_t(void*))                                                               \
  X(hipMemcpyAsync, hipError_t(void*, const void*, size_t, hipMemcpyKind, hipStream_t))           \
  X(hipMemsetAsync, hipError_t(void*, int, size_t, hipStream_t))                                  \
  X(hipStreamCreateWithFlags, hipError_t(hipStream_t*, unsigned))                                 \
  X(hipStreamDestroy, hipError_t(hipStream_t))                                                    \
  X(hipStreamSynchronize, hipError_t(hipStream_t))                                                \
  X(hipStreamWaitEvent, hipError_t(hipStream_t, hipEvent_t, unsigned))                            \
  X(hipStreamBeginCapture, hipError_t(hipStream_t, hipStreamCaptureMode))                         \
  X(hipStreamEndCapture, hipError_t(hipStream_t, hipGraph_t*))                                    \
  X(hipEventCreateWithFlags, hipError_t(hipEvent_t*, unsigned))                                   \
  X(hipEventDestroy, hipError_t(hipEvent_t))                                                      \
  X(hipEventRecord, hipError_t(hipEvent_t, hipStream_t))                                          \
  X(hipEventSynchronize, hipError_t(hipEvent_t))                                                  \
  X(hipEventElapsedTime, hipError_t(float*, hipEvent_t, hipEvent_t))                              \
  X(hipModuleLoadData, hipError_t(hipModule_t*, const void*))                                     \
  X(hipModuleUnload, hipError_t(hipModule_t))                                                     \
  X(hipModuleGetFunction, hipError_t(hipFunction_t*, hipModule_t, const char*))                   \
  X(hipModuleLaunchKernel, hipError_t(hipFunction_t, unsigned, unsigned, unsigned, unsigned,      \
                                      unsigned, unsigned, unsigned, hipStream_t, void**, void**)) \
  X(hipGraphInstantiateWithFlags, hipError_t(hipGraphExec_t*, hipGraph_t, unsigned long long))    \
  X(hipGraphLaunch, hipError_t(hipGraphExec_t, hipStream_t))                                      \
  X(hipGraphExecDestroy, hipError_t(hipGraphExec_t))                                              \
  X(hipGraphDestroy, hipError_t(hipGraph_t))

// These take the headers' own types, since ROCm 7 has a `const` more in its arrays of strings.
#define TENON_HIPRTC_FUNCTIONS(X)                                 \
  X(hiprtcVersion, decltype(::hiprtcVersion))                     \
  X(hiprtcGetErrorString, decltype(::hiprtcGetErrorString))       \
  X(hiprtcCreateProgram, decltype(::hiprtcCreateProgram))         \
  X(hiprtcDestroyProgram, decltype(::hiprtcDestroyProgram))       \
  X(hiprtcCompileProgram, decltype(::hiprtcCompileProgram))       \
  X(hiprtcGetProgramLogSize, decltype(::hiprtcGetProgramLogSize)) \
  X(hiprtcGetProgramLog, decltype(::hiprtcGetProgramLog))         \
  X(hiprtcGetCodeSize, decltype(::hiprtcGetCodeSize))             \
  X(hiprtcGetCode, decltype(::hiprtcGetCode))

class Api {
 public:
  /// Throws if a library is missing, or of a version that is not known: TENON_DEVICE_FAILED if
  /// that leaves a GPU unused, and otherwise TENON_UNAVAILABLE.
  explicit Api(const sdk::Host& host);

  /// What kernels for a device are compiled for, such as "gfx942:sramecc+:xnack-".
  std::string architecture(int device) const;
  static std::vector<std::string> compiler_options(const std::string& architecture);

#define TENON_HIP_MEMBER(name, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
  TENON_HIP_FUNCTIONS(TENON_HIP_MEMBER)
  TENON_HIPRTC_FUNCTIONS(TENON_HIP_MEMBER)
#undef TENON_HIP_MEMBER

  /// Of the runtime and the compiler.
  std::string version;
  /// What a user can do if the runtime finds no GPU.
  std::string_view advice;

 private:
  hipError_t (*get_properties_)(hipDeviceProp_t*, int) = nullptr;
};

/// Opens the first of the paths that it can. Otherwise it throws TENON_UNAVAILABLE, with what was
/// sought, the loader's reason and the cure.
inline sdk::Library open_library(const std::vector<std::string>& paths, std::string_view sought,
                                 std::string_view cure) {
  sdk::Library library(paths, "it is too old, or another library");
  if (!library.is_open()) {
    sdk::fail(TENON_UNAVAILABLE, sought, " was not found (", library.error(), "): ", cure);
  }
  return library;
}

/// Each name by itself, under the root that `variable` gives, and under `usual_root`.
inline std::vector<std::string> library_paths(const std::vector<std::string>& names,
                                              const char* variable, const char* usual_root) {
  std::vector<std::string> folders{""};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment
  for (const char* root : {static_cast<const char*>(std::getenv(variable)), usual_root}) {
    if (root != nullptr && *root == '/') {
      folders.insert(folders.end(), {sdk::text(root, "/lib/"), sdk::text(root, "/lib64/")});
    }
  }
  std::vector<std::string> paths;
  for (const std::string& name : names) {
    for (const std::string& folder : folders) {
      paths.push_back(folder + name);
    }
  }
  return paths;
}

}  // namespace tenon::hip
