/* Tenon's C API. docs/graphs.md lists the ops, and docs/settings.md the settings.
 *
 * Errors. A function that can fail returns a status, leaves its outputs unset, and leaves the cause
 * for tenon_last_error. The library never aborts and never prints.
 *
 * Ownership. The caller releases each object once, in any order; releasing NULL does nothing.
 *
 * Threads. A runtime may be used by any number of threads. A graph is used by one thread at a time,
 * and so is a context together with its tensors and executables.
 *
 * Structs start with their size, which the caller sets, and grow as abi/types.h describes. Text is
 * UTF-8.
 */
#ifndef TENON_TENON_H
#define TENON_TENON_H

#include "tenon/abi/device.h"
#include "tenon/abi/scheme.h"
#include "tenon/abi/types.h"

typedef struct TenonRuntime TenonRuntime;
typedef struct TenonContext TenonContext;
typedef struct TenonTensor TenonTensor;
typedef struct TenonGraph TenonGraph;
typedef struct TenonExecutable TenonExecutable;

TENON_EXPORT const char* tenon_version(void);
/* The cause of this thread's last failure. It is valid until the thread's next one. */
TENON_EXPORT const char* tenon_last_error(void);
/* Sets that text, for libraries that are built on this API and report errors as it does. */
TENON_EXPORT void tenon_set_last_error(const char* message);
/* "f32", "bf16" and so on, or NULL for a value that is no type. */
TENON_EXPORT const char* tenon_type_name(TenonType type);
/* TENON_TYPE_NONE for a name, in either case, that is no type's. */
TENON_EXPORT TenonType tenon_type_named(const char* name);

typedef struct TenonFormatInfo {
  uint32_t size;
  uint32_t gguf_type; /* its number in a GGUF file */
  const char* name;   /* as in "q4_k" */
  int64_t block;      /* values */
  int64_t block_bytes;
} TenonFormatInfo;

/* Fails unless the format is one of GGUF's. Those run without a gap from TENON_FORMAT_Q4_0. */
TENON_EXPORT TenonStatus tenon_format_info(TenonFormat format, TenonFormatInfo* info);
/* For each of `count` blocks of such a format, a bound on the magnitude of its values. It reads
 * only the blocks' factors, so it is far quicker than to decode them. */
TENON_EXPORT TenonStatus tenon_format_peaks(TenonFormat format, const void* blocks, uint64_t count,
                                            float* peaks);
/* Quantizes `rows` rows of `length` values, a whole number of blocks each, on the context's host
 * threads. It searches each block's scales for the least error, so it is slower and more accurate
 * than the op `quantize`, and it writes more formats: all that have f16 factors and no codebook,
 * from Q2_K up. `importance` is NULL, or weighs the error of each of the `length` columns. It fails
 * on a value that is not finite, or too large for the format. */
TENON_EXPORT TenonStatus tenon_format_encode(TenonContext* context, TenonFormat format,
                                             const float* values, uint64_t rows, uint64_t length,
                                             const float* importance, void* blocks);

/* ---- Runtimes: settings, plugins and their devices ---- */

typedef struct TenonRuntimeOptions {
  uint32_t size;
  uint32_t setting_count;
  const char* const* settings; /* each "name=value"; they win over the file and the variables */
  /* Called from any thread, one call at a time, until the runtime and all made from it are gone. */
  void (*log)(void* user, TenonLogLevel level, const char* message);
  void* log_user;
} TenonRuntimeOptions;

typedef struct TenonDeviceEntry {
  uint32_t size;
  /* From 0. Devices of one number are one piece of hardware under several plugins, with one memory.
   */
  uint32_t hardware;
  const char* id; /* "cuda:0" */
  const char* plugin;
  const char* plugin_path;
  const TenonDeviceInfo* info;
} TenonDeviceEntry;

typedef struct TenonRejection {
  uint32_t size;
  uint32_t reserved;
  const char* path;
  const char* reason;
} TenonRejection;

/* Reads the settings and loads the plugins. `options` may be NULL. A plugin that cannot be used is
 * a rejection, not a failure. A plugin's driver is started only when a call needs its devices:
 * listing starts all, and a device that is named starts its own. */
TENON_EXPORT TenonStatus tenon_runtime_create(const TenonRuntimeOptions* options,
                                              TenonRuntime** runtime);
TENON_EXPORT void tenon_runtime_release(TenonRuntime* runtime);
/* Both return NULL past the last. Devices stand in the order of automatic choice. The entries live
 * as long as the runtime. */
TENON_EXPORT const TenonDeviceEntry* tenon_runtime_device(const TenonRuntime* runtime,
                                                          uint32_t index);
TENON_EXPORT const TenonRejection* tenon_runtime_rejection(const TenonRuntime* runtime,
                                                           uint32_t index);
/* The device that a name chooses: "auto", a plugin ("cuda"), an id ("cuda:1"), or NULL for the
 * `device` setting. */
TENON_EXPORT TenonStatus tenon_runtime_find_device(const TenonRuntime* runtime, const char* name,
                                                   const TenonDeviceEntry** device);

/* ---- Contexts: one device, and a queue of work on it ---- */

/* `device` is a name as above. */
TENON_EXPORT TenonStatus tenon_context_create(TenonRuntime* runtime, const char* device,
                                              TenonContext** context);
/* Another handle of the same context. */
TENON_EXPORT TenonStatus tenon_context_share(TenonContext* context, TenonContext** other);
TENON_EXPORT void tenon_context_release(TenonContext* context);
TENON_EXPORT const TenonDeviceEntry* tenon_context_device(const TenonContext* context);
/* Waits for all submitted work. */
TENON_EXPORT TenonStatus tenon_context_finish(TenonContext* context);
/* Times the work submitted between the two, by the device's clock if it has one. Stopping waits. */
TENON_EXPORT TenonStatus tenon_context_start_timer(TenonContext* context);
TENON_EXPORT TenonStatus tenon_context_stop_timer(TenonContext* context, double* seconds);

/* The bytes that the runtime's contexts hold on this context's hardware, and the most that they
 * may. */
TENON_EXPORT TenonStatus tenon_context_memory(const TenonContext* context, uint64_t* used,
                                              uint64_t* budget);
/* An estimate of what new tensors could take: the rest of that budget, or less if the driver knows
 * of other programs on the device. */
TENON_EXPORT TenonStatus tenon_context_free_memory(TenonContext* context, uint64_t* bytes);

/* Returns 1 to go on, and 0 to end the call that is at work with TENON_CANCELLED. It is called on
 * that call's thread, and does not call into the context. `stage` is "uploading", "tuning",
 * "compiling" or "running", or one of a library's own. */
typedef uint32_t (*TenonWatcher)(void* user, const char* stage, uint64_t done, uint64_t total);

/* NULL ends the watching. A GPU is given each run whole, and a processor is asked before each
 * launch: a run that is cancelled there may have written some of its outputs and state. */
TENON_EXPORT TenonStatus tenon_context_watch(TenonContext* context, TenonWatcher watcher,
                                             void* user);
/* Asks the watcher, for libraries that are built on this API. */
TENON_EXPORT TenonStatus tenon_context_report(TenonContext* context, const char* stage,
                                              uint64_t done, uint64_t total);

/* ---- Tensors: dense, row-major, in a context's device memory ---- */

typedef struct TenonTensorInfo {
  uint32_t size;
  TenonType type;
  uint32_t rank;
  uint32_t reserved;
  const int64_t* shape;
  uint64_t bytes;
} TenonTensorInfo;

/* A tensor of zeros. */
TENON_EXPORT TenonStatus tenon_tensor_create(TenonContext* context, TenonType type,
                                             const int64_t* shape, uint32_t rank,
                                             TenonTensor** tensor);
/* A tensor over a part of another's memory. `byte_offset` is a multiple of 256. */
TENON_EXPORT TenonStatus tenon_tensor_view(const TenonTensor* tensor, uint64_t byte_offset,
                                           TenonType type, const int64_t* shape, uint32_t rank,
                                           TenonTensor** view);
TENON_EXPORT void tenon_tensor_release(TenonTensor* tensor);
/* It lives as long as the tensor. */
TENON_EXPORT const TenonTensorInfo* tenon_tensor_info(const TenonTensor* tensor);
/* Both take their turn in the context's queue, and `bytes` is the tensor's size. Writing is done
 * with `source` when it returns; reading waits. */
TENON_EXPORT TenonStatus tenon_tensor_write(TenonTensor* tensor, const void* source,
                                            uint64_t bytes);
TENON_EXPORT TenonStatus tenon_tensor_read(const TenonTensor* tensor, void* target, uint64_t bytes);
/* Copies bytes from one place in a tensor to another that does not overlap it. It takes its turn in
 * the queue, and does not wait. */
TENON_EXPORT TenonStatus tenon_tensor_copy_within(TenonTensor* tensor, uint64_t target_offset,
                                                  uint64_t source_offset, uint64_t bytes);

/* ---- Graphs: they belong to no device. A call that fails leaves the graph as it was ---- */

/* A value of one graph. -1 stands for an optional input that is left out. */
typedef int32_t TenonValueId;

typedef struct TenonValueInfo {
  uint32_t size;
  TenonType type;
  uint32_t rank;
  uint32_t reserved;
  TenonDim shape[TENON_MAX_RANK];
  /* Its axes as they lie in memory, from the outermost. An element-wise op writes its result row
   * by row, so on a value that is permuted to this order it can join the op before it. */
  uint32_t order[TENON_MAX_RANK];
} TenonValueInfo;

/* Dense host memory of any alignment, which is not copied. Each compilation reads it.
 *
 * A context holds a constant once for all of its executables, if it knows that their bytes are
 * equal. It compares constants of up to 64 KiB itself. A larger one needs `key` or `immutable`. */
typedef struct TenonConstant {
  uint32_t size;
  TenonType type; /* F32 if quantized */
  uint32_t rank;
  uint32_t reserved;
  const int64_t* shape;
  /* NULL unless quantized. Tenon works out `block_bytes` and `decoder`, and a GGUF format's
   * `block`. Blocks run along the last axis, and a `block` of 0 is a whole row. */
  const TenonScheme* scheme;
  const void* data;
  uint64_t data_bytes;
  const void* scales;
  uint64_t scale_bytes;
  const void* tensor_scale;
  /* Called once, when the memory is no longer needed, even if the call that takes the constant
   * fails. If it is NULL, the memory must outlive the graph. */
  void (*release)(void* user);
  void* release_user;
  /* NULL, or a name for these bytes: constants with equal keys have equal data and scales, in any
   * graph. The text is copied. Keys that start with "tenon:" are the libraries' own. */
  const char* key;
  /* 1 if the bytes never change, so that the executables of this graph can share them. */
  uint32_t immutable;
  /* 1 if the bytes lie in a read-only mapping of a file. Tenon then
   * lets go of their pages once a device has them. */
  uint32_t mapped;
} TenonConstant;

/* A named argument of an op: a real number, or a list of integers and symbolic sizes. */
typedef struct TenonArgument {
  uint32_t size;
  uint32_t count;
  const char* name;
  const TenonDim* list;
  double real;
} TenonArgument;

TENON_EXPORT TenonStatus tenon_graph_create(TenonGraph** graph);
TENON_EXPORT void tenon_graph_release(TenonGraph* graph);
/* A size that each run takes from the shapes of its inputs. */
TENON_EXPORT TenonStatus tenon_graph_symbol(TenonGraph* graph, const char* name, int64_t minimum,
                                            int64_t maximum, TenonDim* size);
/* A size that follows from two others. `op` is "add", "subtract", "multiply" or "divide", which
 * rounds down and takes a positive constant or a factor of `a`. A run fails if such a size is
 * negative in it. */
TENON_EXPORT TenonStatus tenon_graph_size(TenonGraph* graph, const char* op, TenonDim a, TenonDim b,
                                          TenonDim* size);
TENON_EXPORT TenonStatus tenon_graph_input(TenonGraph* graph, const char* name, TenonType type,
                                           const TenonDim* shape, uint32_t rank,
                                           TenonValueId* value);
/* Memory that starts as zeros and lasts from run to run. An op sees what the ops before it wrote.
 */
TENON_EXPORT TenonStatus tenon_graph_state(TenonGraph* graph, const char* name, TenonType type,
                                           const int64_t* shape, uint32_t rank,
                                           TenonValueId* value);
TENON_EXPORT TenonStatus tenon_graph_constant(TenonGraph* graph, const char* name,
                                              const TenonConstant* constant, TenonValueId* value);
/* A number that an element-wise op takes in the type of its other inputs. */
TENON_EXPORT TenonStatus tenon_graph_number(TenonGraph* graph, double number, TenonValueId* value);
TENON_EXPORT TenonStatus tenon_graph_apply(TenonGraph* graph, const char* op,
                                           const TenonValueId* inputs, uint32_t input_count,
                                           const TenonArgument* arguments, uint32_t argument_count,
                                           uint32_t argument_stride, TenonValueId* result);
/* The same for an op of any number of results. `result_count` must be that number. */
TENON_EXPORT TenonStatus tenon_graph_apply_several(TenonGraph* graph, const char* op,
                                                   const TenonValueId* inputs, uint32_t input_count,
                                                   const TenonArgument* arguments,
                                                   uint32_t argument_count,
                                                   uint32_t argument_stride, TenonValueId* results,
                                                   uint32_t result_count);
TENON_EXPORT TenonStatus tenon_graph_output(TenonGraph* graph, const char* name,
                                            TenonValueId value);
TENON_EXPORT TenonStatus tenon_graph_value_info(const TenonGraph* graph, TenonValueId value,
                                                TenonValueInfo* info);

/* Two ops that one of the named patterns joins. */
typedef struct TenonOpportunity {
  uint32_t size;
  uint32_t reserved;
  const char* pattern;   /* "NormMatmul", "SkipNorm" or "SwiGLU" */
  TenonValueId producer; /* the results of the two */
  TenonValueId consumer;
} TenonOpportunity;

/* Like every sink of this API, it is called during the call that takes it, with a struct that is
 * valid until it returns. It does not call into the object that is at work. */
typedef void (*TenonOpportunitySink)(void* user, const TenonOpportunity* opportunity);

/* Changes nothing. */
TENON_EXPORT TenonStatus tenon_graph_opportunities(const TenonGraph* graph,
                                                   TenonOpportunitySink sink, void* user);

/* ---- Executables: a graph on a device, with its constants and its state ---- */

/* Wherever this API takes a precision, the default (MIXED, which is 0) keeps 16 bits of every
 * operand, as HALF does. INT8 also lets activations be rounded to 8-bit blocks against quantized
 * weights. A plugin of ABI 1.0 cannot be told the difference, and may use 8 bits at either. */
enum { TENON_PRECISION_INT8 = 256 };

typedef struct TenonCompileOptions {
  uint32_t size;
  TenonPrecision precision;
  /* Tensors of the caller's that serve as the named states, so that executables can share them.
   * Each has its state's context, type and shape, overlaps no other, and keeps its contents. The
   * executable keeps their memory alive. */
  const char* const* state_names;
  const TenonTensor* const* states;
  uint32_t state_count;
  /* The runs that are likely to come first, each as a value for every symbol, in the order of
   * their declaration. Their kernels compile while the constants are uploaded. */
  uint32_t expected_count; /* of values */
  const int64_t* expected;
} TenonCompileOptions;

typedef struct TenonLaunchInfo {
  uint32_t size;
  uint32_t native;    /* 1 for a kernel of the plugin's own, 0 for a program */
  const char* kernel; /* the candidate's id and schedule, or "transfer" between two devices */
  const char* device;
  const char* ops;         /* the graph's ops that it computes, between spaces */
  const char* reason;      /* why it stepped down the placement ladder, or "" */
  const char* apart;       /* why it is not fused with what it reads, or "" */
  uint32_t dispatch_count; /* the most device kernels that it runs */
  uint32_t after_count;
  const uint32_t* after; /* the launches that it must follow */
  uint64_t live_bytes;   /* of temporaries, while it runs */
} TenonLaunchInfo;

typedef struct TenonPassInfo {
  uint32_t size;
  uint32_t reserved;
  const char* name; /* as in the settings under fusion.passes */
  uint64_t transforms;
} TenonPassInfo;

typedef struct TenonPlanInfo {
  uint32_t size;
  uint32_t launch_count;
  const TenonLaunchInfo* const* launches;
  uint64_t constant_bytes; /* these two include what other executables share */
  uint64_t state_bytes;
  uint64_t temporary_bytes;
  uint32_t pass_count;
  uint32_t reserved;
  const TenonPassInfo* const* passes;
} TenonPlanInfo;

/* What tuning found for one request. Times are those of one launch, and 0 if they were not taken.
 */
typedef struct TenonTuningReport {
  uint32_t size;
  uint32_t cached; /* 1 if it came from the cache, with nothing tried */
  uint32_t
      number; /* among `count` requests; parts of those that win unfused follow in a new count */
  uint32_t count;
  const char* request;
  const char* winner;
  const char* notes; /* lines: what was pruned or dropped and why, and each pause */
  uint32_t uses;     /* the launches that have this request */
  uint32_t schedules;
  uint32_t tried;
  uint32_t samples;
  double default_seconds;
  double winner_seconds;
  double roofline_seconds;
} TenonTuningReport;

typedef void (*TenonTuningSink)(void* user, const TenonTuningReport* report);

/* Places the graph's ops, and uploads those of its constants that the context does not hold yet.
 * `options` may be NULL. The executable needs neither the graph nor the constants' host memory
 * afterwards.
 *
 * If the constants and the state do not fit on the device, the first ops run on the CPU and keep
 * theirs there, with a warning in the log. In strict mode it returns TENON_OUT_OF_MEMORY instead.
 */
TENON_EXPORT TenonStatus tenon_executable_create(TenonContext* context, const TenonGraph* graph,
                                                 const TenonCompileOptions* options,
                                                 TenonExecutable** executable);
TENON_EXPORT void tenon_executable_release(TenonExecutable* executable);
/* Submits one run. Tensors stand in the order in which the graph declared its inputs and outputs.
 * An output that is NULL is replaced by a new tensor, which the caller releases.
 *
 * The first run in each range of sizes compiles a plan. From the third run on with the same tensors
 * and sizes, a run allocates nothing. */
TENON_EXPORT TenonStatus tenon_executable_run(TenonExecutable* executable,
                                              const TenonTensor* const* inputs,
                                              uint32_t input_count, TenonTensor** outputs,
                                              uint32_t output_count);
TENON_EXPORT uint32_t tenon_executable_output_count(const TenonExecutable* executable);
/* Compiles the plan for these values of the graph's symbols, and runs nothing. `info` is valid
 * until the executable makes another plan: for a new range of sizes, or by tuning. */
TENON_EXPORT TenonStatus tenon_executable_plan(TenonExecutable* executable, const int64_t* symbols,
                                               uint32_t symbol_count, const TenonPlanInfo** info);
/* Tunes that plan with no budget, whatever the settings, and uses the result from then on. Trials
 * touch neither state nor outputs. `sink` may be NULL. */
TENON_EXPORT TenonStatus tenon_executable_tune(TenonExecutable* executable, const int64_t* symbols,
                                               uint32_t symbol_count, TenonTuningSink sink,
                                               void* user);
/* While `defers` is nonzero, a new plan uses the tuning results that are cached, and searches for
 * none. A call with 0 then tunes those plans, within the usual budget. */
TENON_EXPORT TenonStatus tenon_executable_defer_tuning(TenonExecutable* executable,
                                                       uint32_t defers);
/* A tensor over a state's memory, to read or to reset it. That is all that can be done with one
 * whose ops run on the CPU for want of memory. */
TENON_EXPORT TenonStatus tenon_executable_state(TenonExecutable* executable, const char* name,
                                                TenonTensor** tensor);

/* ---- The caches under the setting cache_dir ---- */

typedef uint32_t TenonCaches;
enum { TENON_CACHE_KERNELS = 1, TENON_CACHE_TUNING = 2 };

typedef struct TenonCacheEntry {
  uint32_t size;
  TenonCaches cache;
  const char* path;
  const char* description; /* a kernel's plugin, a tuning result, or "damaged" */
  uint64_t bytes;
} TenonCacheEntry;

typedef void (*TenonCacheSink)(void* user, const TenonCacheEntry* entry);

TENON_EXPORT TenonStatus tenon_cache_list(const TenonRuntime* runtime, TenonCaches caches,
                                          TenonCacheSink sink, void* user);
TENON_EXPORT TenonStatus tenon_cache_clear(const TenonRuntime* runtime, TenonCaches caches);
/* Copies the tuning results into a folder that the setting tuning.shipped_dir can name. */
TENON_EXPORT TenonStatus tenon_cache_export(const TenonRuntime* runtime, const char* folder,
                                            uint64_t* count);

#endif
