// The CUDA driver API, opened late.
#pragma once

#include <cuda.h>

#include <string_view>

#include "compile/compiler.hpp"

namespace tenon::cuda {

// Each function's name here, its name in cuda.h, and the suffix of the version that all drivers
// since CUDA 12.0 export.
#define TENON_DRIVER_FUNCTIONS(X)                                 \
  X(init, cuInit, "")                                             \
  X(get_version, cuDriverGetVersion, "")                          \
  X(error_string, cuGetErrorString, "")                           \
  X(device_count, cuDeviceGetCount, "")                           \
  X(device_at, cuDeviceGet, "")                                   \
  X(device_attribute, cuDeviceGetAttribute, "")                   \
  X(device_name, cuDeviceGetName, "")                             \
  X(device_uuid, cuDeviceGetUuid, "_v2")                          \
  X(device_pci_address, cuDeviceGetPCIBusId, "")                  \
  X(device_memory, cuDeviceTotalMem, "_v2")                       \
  X(retain_context, cuDevicePrimaryCtxRetain, "")                 \
  X(release_context, cuDevicePrimaryCtxRelease, "_v2")            \
  X(push_context, cuCtxPushCurrent, "_v2")                        \
  X(pop_context, cuCtxPopCurrent, "_v2")                          \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, "") \
  X(free_memory, cuMemGetInfo, "_v2")                             \
  X(allocate, cuMemAlloc, "_v2")                                  \
  X(free, cuMemFree, "_v2")                                       \
  X(create_pool, cuMemPoolCreate, "")                             \
  X(destroy_pool, cuMemPoolDestroy, "")                           \
  X(allocate_in_order, cuMemAllocFromPoolAsync, "")               \
  X(free_in_order, cuMemFreeAsync, "")                            \
  X(allocate_pinned, cuMemAllocHost, "_v2")                       \
  X(free_pinned, cuMemFreeHost, "")                               \
  X(upload, cuMemcpyHtoDAsync, "_v2")                             \
  X(download, cuMemcpyDtoHAsync, "_v2")                           \
  X(copy, cuMemcpyDtoDAsync, "_v2")                               \
  X(fill, cuMemsetD8Async, "")                                    \
  X(create_stream, cuStreamCreate, "")                            \
  X(destroy_stream, cuStreamDestroy, "_v2")                       \
  X(finish_stream, cuStreamSynchronize, "")                       \
  X(query_stream, cuStreamQuery, "")                              \
  X(capture_status, cuStreamIsCapturing, "")                      \
  X(stream_wait, cuStreamWaitEvent, "")                           \
  X(create_event, cuEventCreate, "")                              \
  X(destroy_event, cuEventDestroy, "_v2")                         \
  X(record_event, cuEventRecord, "")                              \
  X(finish_event, cuEventSynchronize, "")                         \
  X(query_event, cuEventQuery, "")                                \
  X(elapsed_time, cuEventElapsedTime, "")                         \
  X(load_module, cuModuleLoadData, "")                            \
  X(unload_module, cuModuleUnload, "")                            \
  X(module_function, cuModuleGetFunction, "")                     \
  X(function_attribute, cuFuncGetAttribute, "")                   \
  X(set_function_attribute, cuFuncSetAttribute, "")               \
  X(launch, cuLaunchKernelEx, "")                                 \
  X(encode_tensor_map, cuTensorMapEncodeTiled, "")                \
  X(create_graph, cuGraphCreate, "")                              \
  X(destroy_graph, cuGraphDestroy, "")                            \
  X(add_kernel_node, cuGraphAddKernelNode, "_v2")                 \
  X(instantiate_graph, cuGraphInstantiateWithFlags, "")           \
  X(destroy_graph_instance, cuGraphExecDestroy, "")               \
  X(launch_graph, cuGraphLaunch, "")

struct Driver {
  /// Throws TENON_UNAVAILABLE if the driver is missing or sees no device, and TENON_DEVICE_FAILED
  /// if it is broken or too old.
  static Driver open() {
    const sdk::Library library = open_library("libcuda.so.1");
    if (!library.is_open()) {
      sdk::fail(TENON_UNAVAILABLE, "no NVIDIA driver was found (", library.error(),
                "): install one, version 525 or later");
    }
    Driver driver;
    // The name is made a string here, before cuda.h's macros give it their own version.
#define TENON_DRIVER_LOOKUP(member, function, suffix) \
  driver.member = library.require<decltype(::function)>(#function suffix);
    TENON_DRIVER_FUNCTIONS(TENON_DRIVER_LOOKUP)
#undef TENON_DRIVER_LOOKUP
    driver.add_edges = library.find<AddEdges>("cuGraphAddDependencies_v2");

    const CUresult started = driver.init(0);
    if (started == CUDA_ERROR_NO_DEVICE || started == CUDA_ERROR_STUB_LIBRARY) {
      sdk::fail(
          TENON_UNAVAILABLE, "the NVIDIA driver did not start (", driver.describe(started),
          "): check that nvidia-smi shows a GPU, and that CUDA_VISIBLE_DEVICES does not hide it");
    }
    if (started != CUDA_SUCCESS) {
      sdk::fail(TENON_DEVICE_FAILED, "the NVIDIA driver did not start (", driver.describe(started),
                "): restart the machine, and install the driver again if nvidia-smi still fails");
    }
    driver.check_query(driver.get_version(&driver.version), "its version");
    if (driver.version < 12000) {
      sdk::fail(TENON_DEVICE_FAILED, "the NVIDIA driver is of CUDA ", driver.version / 1000,
                ": update it to CUDA 12 (driver 525) or later");
    }
    return driver;
  }

  std::string describe(CUresult result) const {
    const char* message = nullptr;
    error_string(result, &message);
    return message != nullptr ? message : sdk::text("CUDA error ", result);
  }

  int attribute(CUdevice device, CUdevice_attribute what) const {
    int value = 0;
    check_query(device_attribute(&value, what, device), sdk::text("attribute ", what, " of a GPU"));
    return value;
  }

  /// For a call that needs no context. Throws TENON_DEVICE_FAILED for an error.
  void check_query(CUresult result, std::string_view subject) const {
    if (result != CUDA_SUCCESS) {
      sdk::fail(TENON_DEVICE_FAILED, "asking the NVIDIA driver for ", subject, " failed (",
                describe(result),
                "): see whether nvidia-smi shows the GPU, and restart the machine if not");
    }
  }

#define TENON_DRIVER_MEMBER(member, function, suffix) decltype(&::function) member = nullptr;
  TENON_DRIVER_FUNCTIONS(TENON_DRIVER_MEMBER)
#undef TENON_DRIVER_MEMBER

  using AddEdges = CUresult(CUgraph, const CUgraphNode*, const CUgraphNode*, const CUgraphEdgeData*,
                            size_t);
  AddEdges* add_edges = nullptr;  // null before CUDA 12.3
  int version = 0;                // 1000 * major + 10 * minor
};

}  // namespace tenon::cuda
