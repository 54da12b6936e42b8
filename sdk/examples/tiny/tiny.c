/* The least that a plugin can be, in plain C99: it has one device that holds and moves bytes, and
 * it declines every request. It needs no build system:
 *
 *     cc -std=c99 -shared -fPIC -I SDK/include tiny.c -o libtenon_tiny.so
 *
 * The caller releases handles in any order. Here no object points to another: each has its own copy
 * of the host's address, which is all that it needs, and no work outlasts the call that submits it.
 */
#include <stdlib.h>
#include <string.h>

#include "tenon/plugin.h"

#define MEMORY_BYTES ((uint64_t)1 << 30)
#define BUFFER_ALIGNMENT 256

struct TenonInstance {
  const TenonHost* host;
};

struct TenonDevice {
  const TenonHost* host;
};

struct TenonQueue {
  const TenonHost* host;
};

struct TenonBuffer {
  uint64_t bytes;
  unsigned char* data; /* the first aligned byte of `storage` */
  unsigned char storage[];
};

/* Every event is reached at once, so one serves for all. */
static struct TenonEvent {
  char unused;
} reached;

static TenonStatus fail(const TenonHost* host, TenonStatus status, const char* cause) {
  host->set_error(host->context, cause);
  return status;
}

static TenonStatus out_of_memory(const TenonHost* host) {
  return fail(host, TENON_OUT_OF_MEMORY, "the host is out of memory");
}

static TenonStatus no_such_device(const TenonHost* host) {
  return fail(host, TENON_INVALID_ARGUMENT, "there is no such device: the only one is 0");
}

static TenonStatus instance_create(const TenonHost* host, TenonInstance** instance,
                                   uint32_t* device_count) {
  TenonInstance* made = malloc(sizeof *made);
  if (made == NULL) {
    return out_of_memory(host);
  }
  made->host = host;
  *instance = made;
  *device_count = 1;
  return TENON_OK;
}

static void instance_release(TenonInstance* instance) { free(instance); }

static TenonStatus device_info(TenonInstance* instance, uint32_t index, TenonDeviceInfo* info) {
  /* The caller's struct may be shorter or longer than this one. */
  const TenonDeviceInfo known = {.size = info->size < sizeof known ? info->size : sizeof known,
                                 .device_class = TENON_CLASS_SOFTWARE,
                                 .name = "Tiny",
                                 .driver = "tiny 1",
                                 .pci_address = "",
                                 .memory_bytes = MEMORY_BYTES,
                                 .max_allocation_bytes = MEMORY_BYTES,
                                 .max_binding_bytes = MEMORY_BYTES,
                                 .compute_units = 1};
  if (index != 0) {
    return no_such_device(instance->host);
  }
  memcpy(info, &known, known.size);
  return TENON_OK;
}

static TenonStatus device_create(TenonInstance* instance, uint32_t index, TenonDevice** device) {
  if (index != 0) {
    return no_such_device(instance->host);
  }
  TenonDevice* made = malloc(sizeof *made);
  if (made == NULL) {
    return out_of_memory(instance->host);
  }
  made->host = instance->host;
  *device = made;
  return TENON_OK;
}

static void device_release(TenonDevice* device) { free(device); }

static TenonStatus buffer_create(TenonDevice* device, uint64_t bytes, TenonBuffer** buffer) {
  if (bytes > MEMORY_BYTES) {
    return fail(device->host, TENON_OUT_OF_MEMORY, "a buffer holds at most 1 GiB");
  }
  TenonBuffer* made = malloc(sizeof *made + bytes + BUFFER_ALIGNMENT);
  if (made == NULL) {
    return out_of_memory(device->host);
  }
  made->bytes = bytes;
  made->data = made->storage + -(uintptr_t)made->storage % BUFFER_ALIGNMENT;
  *buffer = made;
  return TENON_OK;
}

static void buffer_release(TenonBuffer* buffer) { free(buffer); }

static TenonStatus queue_create(TenonDevice* device, TenonQueue** queue) {
  TenonQueue* made = malloc(sizeof *made);
  if (made == NULL) {
    return out_of_memory(device->host);
  }
  made->host = device->host;
  *queue = made;
  return TENON_OK;
}

static void queue_release(TenonQueue* queue) { free(queue); }

static TenonStatus queue_finish(TenonQueue* queue) {
  (void)queue;
  return TENON_OK;
}

/* It subtracts, because the sum of an offset and a count may wrap. */
static int holds(TenonRegion region, uint64_t bytes) {
  return region.buffer != NULL && region.offset <= region.buffer->bytes &&
         bytes <= region.buffer->bytes - region.offset;
}

static unsigned char* address(TenonRegion region) { return region.buffer->data + region.offset; }

static TenonStatus out_of_range(const TenonQueue* queue) {
  return fail(queue->host, TENON_INVALID_ARGUMENT, "the transfer leaves its buffer");
}

/* Host memory may be NULL when it has no bytes, which memmove does not allow. */
static TenonStatus move_bytes(void* target, const void* source, uint64_t bytes) {
  if (bytes > 0) {
    memmove(target, source, bytes);
  }
  return TENON_OK;
}

static TenonStatus queue_write(TenonQueue* queue, TenonRegion target, const void* source,
                               uint64_t bytes) {
  return holds(target, bytes) ? move_bytes(address(target), source, bytes) : out_of_range(queue);
}

static TenonStatus queue_read(TenonQueue* queue, void* target, TenonRegion source, uint64_t bytes) {
  return holds(source, bytes) ? move_bytes(target, address(source), bytes) : out_of_range(queue);
}

static TenonStatus queue_copy(TenonQueue* queue, TenonRegion target, TenonRegion source,
                              uint64_t bytes) {
  return holds(source, bytes) ? queue_write(queue, target, address(source), bytes)
                              : out_of_range(queue);
}

static TenonStatus queue_fill(TenonQueue* queue, TenonRegion target, uint8_t value,
                              uint64_t bytes) {
  if (!holds(target, bytes)) {
    return out_of_range(queue);
  }
  memset(address(target), value, bytes);
  return TENON_OK;
}

static TenonStatus event_record(TenonQueue* queue, TenonEvent** event) {
  (void)queue;
  *event = &reached;
  return TENON_OK;
}

static void event_release(TenonEvent* event) { (void)event; }

static TenonStatus event_wait(TenonEvent* event) {
  (void)event;
  return TENON_OK;
}

static TenonStatus queue_wait(TenonQueue* queue, TenonEvent* event) {
  (void)queue;
  return event_wait(event);
}

static TenonStatus propose(TenonDevice* device, const TenonRequest* request,
                           TenonCandidateSink sink, void* user) {
  (void)request, (void)sink, (void)user;
  return fail(device->host, TENON_DECLINED, "the tiny plugin implements no op");
}

static TenonStatus prepare(TenonDevice* device, const TenonRequest* request, const char* candidate,
                           const int64_t* schedule, uint32_t axis_count, TenonKernel** kernel,
                           TenonKernelInfo* info) {
  (void)request, (void)candidate, (void)schedule, (void)axis_count, (void)kernel, (void)info;
  return fail(device->host, TENON_INVALID_ARGUMENT, "the tiny plugin has no candidate");
}

/* No kernel is ever made, so no caller has a handle for the last four. The table still needs them.
 */

static void kernel_release(TenonKernel* kernel) { (void)kernel; }

static TenonStatus bind(TenonKernel* kernel, const TenonTensorHandle* tensors, uint32_t count,
                        uint32_t stride, TenonRegion scratch, TenonRegion persistent,
                        TenonBinding** binding) {
  (void)kernel, (void)tensors, (void)count, (void)stride;
  (void)scratch, (void)persistent, (void)binding;
  return TENON_INVALID_ARGUMENT;
}

static void binding_release(TenonBinding* binding) { (void)binding; }

static TenonStatus launch(TenonQueue* queue, TenonBinding* binding, const int64_t* symbols,
                          uint32_t symbol_count) {
  (void)binding, (void)symbols, (void)symbol_count;
  return fail(queue->host, TENON_INVALID_ARGUMENT, "the tiny plugin has no binding");
}

/* The oldest and shortest table that a host accepts: it ends before `extension`. */
static const TenonPlugin table = {.size = TENON_PLUGIN_REQUIRED_SIZE,
                                  .abi_major = TENON_ABI_MAJOR,
                                  .abi_minor = 0,
                                  .ir_version = TENON_IR_VERSION,
                                  .rank = TENON_RANK_VENDOR,
                                  .name = "tiny",
                                  .version = "1.0",
                                  .instance_create = instance_create,
                                  .instance_release = instance_release,
                                  .device_info = device_info,
                                  .device_create = device_create,
                                  .device_release = device_release,
                                  .buffer_create = buffer_create,
                                  .buffer_release = buffer_release,
                                  .queue_create = queue_create,
                                  .queue_release = queue_release,
                                  .queue_finish = queue_finish,
                                  .write = queue_write,
                                  .read = queue_read,
                                  .copy = queue_copy,
                                  .fill = queue_fill,
                                  .event_record = event_record,
                                  .event_release = event_release,
                                  .event_wait = event_wait,
                                  .queue_wait = queue_wait,
                                  .propose = propose,
                                  .prepare = prepare,
                                  .kernel_release = kernel_release,
                                  .bind = bind,
                                  .binding_release = binding_release,
                                  .launch = launch};

const TenonPlugin* tenon_plugin(uint32_t host_abi_major, uint32_t host_abi_minor) {
  (void)host_abi_major, (void)host_abi_minor;
  return &table;
}
