/* The one symbol that a plugin exports, and the table of functions behind it.
 *
 * Errors. A function that returns anything but TENON_OK first gives the cause to the host's
 * `set_error`, on the calling thread, and leaves its outputs unset. No exception, abort or print
 * crosses the boundary. A failure of submitted work is sticky: each later wait on that device, by
 * any thread, returns TENON_DEVICE_FAILED.
 *
 * Ownership. The caller releases each handle once, in any order. The plugin keeps an object alive
 * while anything needs it: submitted work keeps its bindings and buffers, and each object keeps its
 * device and instance. The host unloads the library only after it has released every handle.
 *
 * Threads. Every function may be called from any thread, and at the same time as any other, except
 * that a queue is used by one thread at a time, and a binding or a replay has work under way on one
 * queue at a time. Kernels are immutable.
 */
#ifndef TENON_ABI_TABLE_H
#define TENON_ABI_TABLE_H

#include "tenon/abi/device.h"
#include "tenon/abi/request.h"

typedef struct TenonInstance TenonInstance;
typedef struct TenonDevice TenonDevice;
typedef struct TenonBuffer TenonBuffer;
typedef struct TenonQueue TenonQueue;
typedef struct TenonEvent TenonEvent;
typedef struct TenonKernel TenonKernel;
typedef struct TenonBinding TenonBinding;

/* A place in device memory. `buffer` is NULL where nothing is needed. */
typedef struct TenonRegion {
  TenonBuffer* buffer;
  uint64_t offset; /* bytes */
} TenonRegion;

/* A tensor in device memory. */
typedef struct TenonTensorHandle {
  uint32_t size;
  uint32_t reserved;
  const TenonValue* value; /* type, shape, strides, scheme and layout, as in the request */
  TenonRegion data;        /* element 0; of a packed tensor, everything */
  TenonRegion scales;      /* the scale of the block of element 0 */
  TenonRegion tensor_scale;
} TenonTensorHandle;

/* The memory that a kernel needs beside its operands. Both parts are aligned to 256 bytes. */
typedef struct TenonKernelInfo {
  uint32_t size;
  uint32_t dispatch_count;   /* the most device kernels that one launch runs */
  uint64_t scratch_bytes;    /* holds anything when a launch starts; other bindings share it */
  uint64_t persistent_bytes; /* zeroed before the first launch, and one binding's alone */
} TenonKernelInfo;

typedef void (*TenonBytesSink)(void* user, const void* bytes, uint64_t count);
typedef void (*TenonCandidateSink)(void* user, const TenonCandidate* candidate);

/* What the host offers a plugin. It outlives the instance; each function is thread-safe, and takes
 * `context` first. Text is UTF-8. */
typedef struct TenonHost {
  uint32_t size;
  uint32_t reserved;
  void* context;
  void (*log)(void* context, TenonLogLevel level, const char* message);
  void (*set_error)(void* context, const char* message);
  /* The text of a setting, valid as long as the host, or NULL. "threads" is the most threads to
   * compute on; any other name is looked up among the plugin's own settings, in lower case. The
   * host warns of one that `instance_create` has not asked for. */
  const char* (*setting)(void* context, const char* name);
  /* A cache that outlives the process. A key holds all that its bytes depend on. `cache_load` calls
   * `sink` once on a hit, with bytes that it has checked; `cache_store` may do nothing. */
  void (*cache_load)(void* context, const void* key, uint64_t key_bytes, TenonBytesSink sink,
                     void* user);
  void (*cache_store)(void* context, const void* key, uint64_t key_bytes, const void* bytes,
                      uint64_t count);
} TenonHost;

/* Among devices of one class, the lowest rank is chosen. */
enum { TENON_RANK_VENDOR = 100, TENON_RANK_VULKAN = 200, TENON_RANK_OPENCL = 300 };

typedef struct TenonPlugin {
  /* These three keep their places in every version. */
  uint32_t size;
  uint16_t abi_major;
  uint16_t abi_minor;

  uint32_t ir_version;
  uint32_t rank;
  const char* name;    /* of a to z, 0 to 9 and _: the first half of a device id, as in "cuda:0" */
  const char* version; /* the plugin's own */

  /* Finds the driver and its devices. With no driver or no device it returns TENON_UNAVAILABLE. */
  TenonStatus (*instance_create)(const TenonHost* host, TenonInstance** instance,
                                 uint32_t* device_count);
  void (*instance_release)(TenonInstance* instance);

  TenonStatus (*device_info)(TenonInstance* instance, uint32_t index, TenonDeviceInfo* info);
  /* A device may be opened many times. Objects of different openings do not mix. */
  TenonStatus (*device_create)(TenonInstance* instance, uint32_t index, TenonDevice** device);
  void (*device_release)(TenonDevice* device);

  /* Memory that holds anything, is aligned to 256 bytes, and need not be host-addressable. `bytes`
   * may be 0. More than the device can give is TENON_OUT_OF_MEMORY. */
  TenonStatus (*buffer_create)(TenonDevice* device, uint64_t bytes, TenonBuffer** buffer);
  void (*buffer_release)(TenonBuffer* buffer);

  /* A queue runs its work in order, and may do so during the call that submits it. Releasing a
   * queue does not cancel its work. */
  TenonStatus (*queue_create)(TenonDevice* device, TenonQueue** queue);
  void (*queue_release)(TenonQueue* queue);
  /* Waits for all the queue's work. */
  TenonStatus (*queue_finish)(TenonQueue* queue);

  /* Transfers take any offset and count; one that leaves its buffer is TENON_INVALID_ARGUMENT.
   * `write` is done with `source` when it returns, and `read` waits until `target` is filled. The
   * two ranges of a `copy` do not overlap. */
  TenonStatus (*write)(TenonQueue* queue, TenonRegion target, const void* source, uint64_t bytes);
  TenonStatus (*read)(TenonQueue* queue, void* target, TenonRegion source, uint64_t bytes);
  TenonStatus (*copy)(TenonQueue* queue, TenonRegion target, TenonRegion source, uint64_t bytes);
  TenonStatus (*fill)(TenonQueue* queue, TenonRegion target, uint8_t value, uint64_t bytes);

  /* An event is reached when all the work that its queue had before it is done. */
  TenonStatus (*event_record)(TenonQueue* queue, TenonEvent** event);
  void (*event_release)(TenonEvent* event);
  TenonStatus (*event_wait)(TenonEvent* event);
  /* Holds back the queue's later work until the event is reached. */
  TenonStatus (*queue_wait)(TenonQueue* queue, TenonEvent* event);

  /* Gives `sink` each candidate, the plugin's own choice first, and the same ones every time. Or it
   * returns TENON_DECLINED: always for an op, type, attribute, role, precision, layout or
   * instruction that it does not know. It compiles nothing. */
  TenonStatus (*propose)(TenonDevice* device, const TenonRequest* request, TenonCandidateSink sink,
                         void* user);
  /* Compiles a candidate, for every value of the request's symbols. `schedule` has a value for each
   * axis. A schedule other than the default may be TENON_DECLINED. */
  TenonStatus (*prepare)(TenonDevice* device, const TenonRequest* request, const char* candidate,
                         const int64_t* schedule, uint32_t axis_count, TenonKernel** kernel,
                         TenonKernelInfo* info);
  void (*kernel_release)(TenonKernel* kernel);
  /* Ties a kernel to a tensor for each operand. It reads and writes none of them. The memory need
   * only hold the sizes that are launched, which may be less than the symbols' maximum. */
  TenonStatus (*bind)(TenonKernel* kernel, const TenonTensorHandle* tensors, uint32_t tensor_count,
                      uint32_t tensor_stride, TenonRegion scratch, TenonRegion persistent,
                      TenonBinding** binding);
  void (*binding_release)(TenonBinding* binding);
  /* Submits one run, with a value for each symbol. It neither allocates nor waits for the device.
   * The same inputs and schedule give the same bits. A value outside its symbol's range, or that
   * takes an operand outside its buffer, is TENON_INVALID_ARGUMENT. */
  TenonStatus (*launch)(TenonQueue* queue, TenonBinding* binding, const int64_t* symbols,
                        uint32_t symbol_count);

  /* The members from here on may be NULL, or lie past `size`. */

  /* A table from extensions.h that lives as long as the library, or NULL. */
  const void* (*extension)(TenonDevice* device, const char* name, uint32_t version);
} TenonPlugin;

/* The least `size` of a table. */
#define TENON_PLUGIN_REQUIRED_SIZE offsetof(TenonPlugin, extension)

/* Returns a table that lives as long as the library, and does nothing else. A plugin that speaks
 * several major versions picks the host's; any other returns its own, for the host to judge. */
TENON_EXPORT const TenonPlugin* tenon_plugin(uint32_t host_abi_major, uint32_t host_abi_minor);

#endif
