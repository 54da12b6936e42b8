// The CUDA driver API, opened late.
#pragma once

#include <cuda.h>

#include <string_view>

#include "compile/library.hpp"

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
  static Driver open();

  std::string describe(CUresult result) const;
  int attribute(CUdevice device, CUdevice_attribute what) const;
  /// For a call that needs no context. Throws TENON_DEVICE_FAILED for an error.
  void check_query(CUresult result, std::string_view subject) const;

#define TENON_DRIVER_MEMBER(member, function, suffix) decltype(&::function) member = nullptr;
  TENON_DRIVER_FUNCTIONS(TENON_DRIVER_MEMBER)
#undef TENON_DRIVER_MEMBER

  using AddEdges = CUresult(CUgraph, const CUgraphNode*, const CUgraphNode*, const CUgraphEdgeData*,
                            size_t);
  AddEdges* add_edges = nullptr;  // null before CUDA 12.3
  int version = 0;                // 1000 * major + 10 * minor
};

}  // namespace tenon::cuda
