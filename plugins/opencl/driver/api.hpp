// OpenCL's functions, from an ICD loader that is opened late, and owners of its objects.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_ENABLE_BETA_EXTENSIONS
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include <memory>
#include <string>
#include <vector>

namespace tenon::opencl {

// All of them are in OpenCL 1.2.
#define TENON_OPENCL_FUNCTIONS(X)             \
  X(clBuildProgram)                           \
  X(clCreateBuffer)                           \
  X(clCreateCommandQueue)                     \
  X(clCreateContext)                          \
  X(clCreateKernel)                           \
  X(clCreateProgramWithBinary)                \
  X(clCreateProgramWithSource)                \
  X(clCreateUserEvent)                        \
  X(clEnqueueBarrierWithWaitList)             \
  X(clEnqueueCopyBuffer)                      \
  X(clEnqueueFillBuffer)                      \
  X(clEnqueueMarkerWithWaitList)              \
  X(clEnqueueNDRangeKernel)                   \
  X(clEnqueueReadBuffer)                      \
  X(clEnqueueWriteBuffer)                     \
  X(clFinish)                                 \
  X(clFlush)                                  \
  X(clGetDeviceIDs)                           \
  X(clGetDeviceInfo)                          \
  X(clGetEventInfo)                           \
  X(clGetEventProfilingInfo)                  \
  X(clGetExtensionFunctionAddressForPlatform) \
  X(clGetKernelWorkGroupInfo)                 \
  X(clGetPlatformIDs)                         \
  X(clGetPlatformInfo)                        \
  X(clGetProgramBuildInfo)                    \
  X(clGetProgramInfo)                         \
  X(clReleaseCommandQueue)                    \
  X(clReleaseContext)                         \
  X(clReleaseEvent)                           \
  X(clReleaseKernel)                          \
  X(clReleaseMemObject)                       \
  X(clReleaseProgram)                         \
  X(clSetKernelArg)                           \
  X(clSetUserEventStatus)                     \
  X(clWaitForEvents)

struct Api {
#define TENON_MEMBER(name) decltype(&::name) name = nullptr;
  TENON_OPENCL_FUNCTIONS(TENON_MEMBER)
#undef TENON_MEMBER

  /// Throws TENON_UNAVAILABLE. The library stays loaded, as drivers leave threads running.
  static Api load();
  /// Throws TENON_UNAVAILABLE in a child of a process that has loaded the drivers. Their threads
  /// are gone, so work would never finish.
  static void refuse_forked_child();
};

/// Its deleter is the release function of its kind.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

std::string error_name(cl_int code);
bool is_out_of_memory(cl_int code);

/// The result of a function like clGetDeviceInfo, given its leading arguments: empty if it fails.
template <class Element, class Function, class... Leading>
std::vector<Element> query_array(Function function, Leading... leading) {
  size_t bytes = 0;
  if (function(leading..., 0, nullptr, &bytes) != CL_SUCCESS || bytes < sizeof(Element)) {
    return {};
  }
  std::vector<Element> elements((bytes + sizeof(Element) - 1) / sizeof(Element));
  if (function(leading..., bytes, elements.data(), nullptr) != CL_SUCCESS) {
    return {};
  }
  return elements;
}

/// Zero if it fails.
template <class Result, class Function, class... Leading>
Result query(Function function, Leading... leading) {
  Result result{};
  return function(leading..., sizeof(Result), &result, nullptr) == CL_SUCCESS ? result : Result{};
}

template <class Function, class... Leading>
std::string query_text(Function function, Leading... leading) {
  const std::vector<char> letters = query_array<char>(function, leading...);
  std::string joined(letters.begin(), letters.end());
  joined.erase(joined.find_last_not_of(std::string_view(" \n\0", 3)) + 1);
  return joined;
}

}  // namespace tenon::opencl
