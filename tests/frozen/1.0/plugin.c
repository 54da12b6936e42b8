/* A vendor's plugin of ABI 1.0. It multiplies f32 matrices, and is slow unless it is tuned. */
#include "tenon/plugin.h"

#include <stdlib.h>
#include <string.h>

#define AT(type, array, stride, index) \
  ((const type*)((const char*)(array) + (size_t)(index) * (stride)))
#define GIVE(place) ((*(place) = calloc(1, sizeof **(place))) ? TENON_OK : TENON_OUT_OF_MEMORY)

static const TenonHost* host;
static const uint64_t memory_bytes = 1 << 26;

struct TenonInstance {
  char nothing;
};
struct TenonDevice {
  char nothing;
};
struct TenonQueue {
  char nothing;
};
struct TenonEvent {
  char nothing;
};
struct TenonBuffer {
  int holders;
  char* bytes;
};
/* Of the left side, the right side and the product. */
struct TenonKernel {
  int32_t operands[3];
  int64_t shapes[3][2];
  int64_t strides[3][2];
  int64_t repeats;
};
struct TenonBinding {
  TenonKernel kernel;
  TenonRegion places[3];
};

static char* address(TenonRegion region) { return region.buffer->bytes + region.offset; }

static TenonStatus open_instance(const TenonHost* given, TenonInstance** made, uint32_t* count) {
  host = given;
  *count = 1;
  return GIVE(made);
}
static TenonStatus describe(TenonInstance* instance, uint32_t index, TenonDeviceInfo* info) {
  *info = (TenonDeviceInfo){.size = sizeof *info,
                            .device_class = TENON_CLASS_SOFTWARE,
                            .name = "Frozen loops",
                            .driver = "frozen 1",
                            .pci_address = "",
                            .types = 1 << TENON_TYPE_F32,
                            .memory_bytes = memory_bytes,
                            .max_allocation_bytes = memory_bytes,
                            .max_binding_bytes = memory_bytes,
                            .compute_units = 1};
  return TENON_OK;
}
static TenonStatus open_device(TenonInstance* instance, uint32_t index, TenonDevice** made) {
  return GIVE(made);
}
static TenonStatus open_queue(TenonDevice* device, TenonQueue** made) { return GIVE(made); }
static TenonStatus record(TenonQueue* queue, TenonEvent** made) { return GIVE(made); }
static TenonStatus allocate(TenonDevice* device, uint64_t bytes, TenonBuffer** made) {
  const TenonStatus status = GIVE(made);
  **made = (TenonBuffer){1, calloc(bytes + 1, 1)};
  return status;
}

static void close_instance(TenonInstance* instance) { free(instance); }
static void close_device(TenonDevice* device) { free(device); }
static void close_queue(TenonQueue* queue) { free(queue); }
static void drop_event(TenonEvent* event) { free(event); }
static void drop_kernel(TenonKernel* kernel) { free(kernel); }
static void drop_buffer(TenonBuffer* buffer) {
  if (--buffer->holders == 0) {
    free(buffer->bytes);
    free(buffer);
  }
}
static void drop_binding(TenonBinding* binding) {
  for (int i = 0; i < 3; ++i) {
    drop_buffer(binding->places[i].buffer);
  }
  free(binding);
}

static TenonStatus finish(TenonQueue* queue) { return TENON_OK; }
static TenonStatus await(TenonEvent* event) { return TENON_OK; }
static TenonStatus follow(TenonQueue* queue, TenonEvent* event) { return TENON_OK; }
static TenonStatus upload(TenonQueue* queue, TenonRegion to, const void* from, uint64_t bytes) {
  memcpy(address(to), from, bytes);
  return TENON_OK;
}
static TenonStatus download(TenonQueue* queue, void* to, TenonRegion from, uint64_t bytes) {
  memcpy(to, address(from), bytes);
  return TENON_OK;
}
static TenonStatus copy(TenonQueue* queue, TenonRegion to, TenonRegion from, uint64_t bytes) {
  return upload(queue, to, address(from), bytes);
}
static TenonStatus fill(TenonQueue* queue, TenonRegion to, uint8_t value, uint64_t bytes) {
  memset(address(to), value, bytes);
  return TENON_OK;
}

static int read_request(const TenonRequest* request, TenonKernel* kernel) {
  const TenonNode* node = request->nodes;
  if (request->node_count != 1 || request->symbol_count != 0 || node->op != TENON_OP_MATMUL) {
    return 0;
  }
  for (int i = 0; i < 3; ++i) {
    kernel->operands[i] = i < 2 ? node->inputs[i] : node->outputs[0];
    const TenonValue* value =
        AT(TenonValue, request->values, request->value_stride, kernel->operands[i]);
    if (value->type != TENON_TYPE_F32 || value->scheme != NULL || value->rank != 2) {
      return 0;
    }
    for (int axis = 0; axis < 2; ++axis) {
      kernel->shapes[i][axis] = value->shape[axis].factor;
      kernel->strides[i][axis] = value->strides[axis].factor;
    }
  }
  return 1;
}

static TenonStatus propose(TenonDevice* device, const TenonRequest* request,
                           TenonCandidateSink sink, void* user) {
  static const int64_t repeats[] = {1, 100};
  const TenonAxis axis = {sizeof axis, 2, "repeats", repeats, 100};
  const TenonCandidate candidate = {sizeof candidate, 0, "loops", 0, &axis, 1, sizeof axis};
  TenonKernel kernel;
  if (!read_request(request, &kernel)) {
    host->set_error(host->context, "it only multiplies f32 matrices");
    return TENON_DECLINED;
  }
  sink(user, &candidate);
  return TENON_OK;
}

static TenonStatus prepare(TenonDevice* device, const TenonRequest* request, const char* candidate,
                           const int64_t* schedule, uint32_t axis_count, TenonKernel** made,
                           TenonKernelInfo* info) {
  const TenonStatus status = GIVE(made);
  read_request(request, *made);
  (*made)->repeats = schedule[0];
  *info = (TenonKernelInfo){.size = sizeof *info, .dispatch_count = 1};
  return status;
}

static TenonStatus bind(TenonKernel* kernel, const TenonTensorHandle* tensors, uint32_t count,
                        uint32_t stride, TenonRegion scratch, TenonRegion persistent,
                        TenonBinding** made) {
  const TenonStatus status = GIVE(made);
  (*made)->kernel = *kernel;
  for (int i = 0; i < 3; ++i) {
    (*made)->places[i] = AT(TenonTensorHandle, tensors, stride, kernel->operands[i])->data;
    ++(*made)->places[i].buffer->holders;
  }
  return status;
}

static volatile float* element(const TenonBinding* binding, int operand, int64_t row,
                               int64_t column) {
  const int64_t* strides = binding->kernel.strides[operand];
  return (float*)address(binding->places[operand]) + row * strides[0] + column * strides[1];
}

static TenonStatus launch(TenonQueue* queue, TenonBinding* binding, const int64_t* symbols,
                          uint32_t count) {
  const TenonKernel* kernel = &binding->kernel;
  for (int64_t i = 0; i < kernel->repeats * kernel->shapes[2][0]; ++i) {
    const int64_t row = i % kernel->shapes[2][0];
    for (int64_t column = 0; column < kernel->shapes[2][1]; ++column) {
      float sum = 0;
      for (int64_t k = 0; k < kernel->shapes[0][1]; ++k) {
        sum += *element(binding, 0, row, k) * *element(binding, 1, column, k);
      }
      *element(binding, 2, row, column) = sum;
    }
  }
  return TENON_OK;
}

const TenonPlugin* tenon_plugin(uint32_t host_abi_major, uint32_t host_abi_minor) {
  /* By position, so that a member which moves is noticed. */
  static const TenonPlugin table = {sizeof table,
                                    TENON_ABI_MAJOR,
                                    TENON_ABI_MINOR,
                                    TENON_IR_VERSION,
                                    TENON_RANK_VENDOR,
                                    "frozen",
                                    "1.0",
                                    open_instance,
                                    close_instance,
                                    describe,
                                    open_device,
                                    close_device,
                                    allocate,
                                    drop_buffer,
                                    open_queue,
                                    close_queue,
                                    finish,
                                    upload,
                                    download,
                                    copy,
                                    fill,
                                    record,
                                    drop_event,
                                    await,
                                    follow,
                                    propose,
                                    prepare,
                                    drop_kernel,
                                    bind,
                                    drop_binding,
                                    launch,
                                    NULL};
  return &table;
}
