// OpenCL's loader is opened late, so that the plugin also loads on a machine without one.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <memory>

#include "tenon/sdk/error.hpp"

namespace example {

inline void* find_function(const char* name) {
  static void* const loader = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_NODELETE);
  void* const function = loader != nullptr ? dlsym(loader, name) : nullptr;
  if (function == nullptr) {
    tenon::sdk::fail(TENON_UNAVAILABLE, "install an OpenCL loader: none was found with ", name);
  }
  return function;
}

inline void check(cl_int code, std::string_view name) {
  const bool is_full = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY;
  if (code != CL_SUCCESS) {
    tenon::sdk::fail(is_full ? TENON_OUT_OF_MEMORY : TENON_DEVICE_FAILED, name, " gave ", code);
  }
}

/// The function of that name, which is looked up once; and a call of it that throws on an error.
#define CL(name)                                                                       \
  [] {                                                                                 \
    static const auto found = reinterpret_cast<decltype(&name)>(find_function(#name)); \
    return found;                                                                      \
  }()
#define CALL(name, ...) check(CL(name)(__VA_ARGS__), #name)

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Calls one of the clCreate functions.
template <class Release, class Create, class... Arguments>
auto create(Release release, Create function, Arguments... arguments) {
  cl_int code = CL_SUCCESS;
  const auto handle = function(arguments..., &code);
  check(code, "creating an OpenCL object");
  return Owned<decltype(handle)>(handle, release);
}

template <class Result>
Result property(cl_device_id device, cl_device_info name) {
  Result result{};
  CALL(clGetDeviceInfo, device, name, sizeof result, &result, nullptr);
  return result;
}

}  // namespace example
