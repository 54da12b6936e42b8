#include "driver/api.hpp"

#include <pthread.h>

#include <atomic>

#include "tenon/sdk/driver/library.hpp"

namespace tenon::opencl {
namespace {

std::atomic<bool> forked = false;

}  // namespace

void Api::refuse_forked_child() {
  if (forked) {
    sdk::fail(TENON_UNAVAILABLE,
              "OpenCL's drivers do not work in a child of fork once its parent has loaded them: "
              "start the child as a new program, as Python's \"spawn\" method does");
  }
}

Api Api::load() {
  refuse_forked_child();
  [[maybe_unused]] static const int watches =
      pthread_atfork(nullptr, nullptr, [] { forked = true; });
  const sdk::Library library({"libOpenCL.so.1"}, "it must have OpenCL 1.2");
  if (!library.is_open()) {
    sdk::fail(TENON_UNAVAILABLE, "no OpenCL loader was found (", library.error(),
              "): install ocl-icd and your GPU's OpenCL driver");
  }
  Api api;
#define TENON_LOOK_UP(name) api.name = library.require<decltype(::name)>(#name);
  TENON_OPENCL_FUNCTIONS(TENON_LOOK_UP)
#undef TENON_LOOK_UP
  return api;
}

std::string error_name(cl_int code) {
#define TENON_NAMED(name) \
  case name:              \
    return #name
  switch (code) {
    TENON_NAMED(CL_DEVICE_NOT_AVAILABLE);
    TENON_NAMED(CL_COMPILER_NOT_AVAILABLE);
    TENON_NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    TENON_NAMED(CL_OUT_OF_RESOURCES);
    TENON_NAMED(CL_OUT_OF_HOST_MEMORY);
    TENON_NAMED(CL_PROFILING_INFO_NOT_AVAILABLE);
    TENON_NAMED(CL_BUILD_PROGRAM_FAILURE);
    TENON_NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    TENON_NAMED(CL_INVALID_VALUE);
    TENON_NAMED(CL_INVALID_COMMAND_QUEUE);
    TENON_NAMED(CL_INVALID_BUILD_OPTIONS);
    TENON_NAMED(CL_INVALID_KERNEL_NAME);
    TENON_NAMED(CL_INVALID_ARG_SIZE);
    TENON_NAMED(CL_INVALID_WORK_GROUP_SIZE);
    TENON_NAMED(CL_INVALID_WORK_ITEM_SIZE);
    TENON_NAMED(CL_INVALID_OPERATION);
    TENON_NAMED(CL_INVALID_BUFFER_SIZE);
    TENON_NAMED(CL_INVALID_GLOBAL_WORK_SIZE);
    default:
      return sdk::text("OpenCL error ", code);
  }
#undef TENON_NAMED
}

bool is_out_of_memory(cl_int code) {
  return code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
         code == CL_OUT_OF_RESOURCES || code == CL_INVALID_BUFFER_SIZE;
}

}  // namespace tenon::opencl
