/* Optional tables, found by name and version. The rules of table.h hold for them too. A table of
 * one version never changes: more functions make a new version, and the old one is still asked for.
 */
#ifndef TENON_ABI_EXTENSIONS_H
#define TENON_ABI_EXTENSIONS_H

#include "tenon/abi/table.h"

/* Replay: a recorded run of launches, which the plugin may merge as it likes. */
#define TENON_REPLAY_EXTENSION "tenon.replay"
#define TENON_REPLAY_VERSION 1

typedef struct TenonReplay TenonReplay;

typedef struct TenonLaunch {
  uint32_t size;
  uint32_t symbol_count;
  const int64_t* symbols;
  TenonBinding* binding;
} TenonLaunch;

typedef struct TenonReplayExtension {
  uint32_t size;
  uint32_t reserved;
  /* Runs nothing. The replay keeps its bindings alive. */
  TenonStatus (*record)(TenonDevice* device, const TenonLaunch* launches, uint32_t launch_count,
                        uint32_t launch_stride, TenonReplay** replay);
  void (*release)(TenonReplay* replay);
  /* Gives the same bits as the launches in order would. It neither allocates nor waits. */
  TenonStatus (*launch)(TenonQueue* queue, TenonReplay* replay);
} TenonReplayExtension;

/* Packing: constants in a layout of the plugin's own, which never reaches a file. */
#define TENON_PACKING_EXTENSION "tenon.packing"
#define TENON_PACKING_VERSION 1

/* A constant is operand number `operand` of `request`. */
typedef struct TenonUse {
  uint32_t size;
  uint32_t operand;
  const TenonRequest* request;
} TenonUse;

typedef struct TenonPackingExtension {
  uint32_t size;
  uint32_t reserved;
  /* Picks one layout for a dense constant, given all its uses as requests of one node each. With
   * that layout the plugin accepts each of them, over any narrower range of its symbols. Layout 0
   * leaves the constant as it is. */
  TenonStatus (*choose)(TenonDevice* device, const TenonUse* uses, uint32_t use_count,
                        uint32_t use_stride, uint64_t* layout, uint64_t* bytes);
  /* Writes a constant in the layout that `value` names, from dense host memory of any alignment,
   * to a place aligned to 256 bytes. The scales are NULL where the scheme has none. Like `write`,
   * it is done with the host memory when it returns. */
  TenonStatus (*pack)(TenonQueue* queue, const TenonValue* value, const void* data,
                      const void* scales, const void* tensor_scale, TenonRegion target);
} TenonPackingExtension;

/* Timestamps: time as the device measures it. */
#define TENON_TIMESTAMP_EXTENSION "tenon.timestamps"
#define TENON_TIMESTAMP_VERSION 1

typedef struct TenonTimestampExtension {
  uint32_t size;
  uint32_t reserved;
  /* As `event_record`, for an event that notes when it is reached. */
  TenonStatus (*record)(TenonQueue* queue, TenonEvent** event);
  /* Waits for two such events. */
  TenonStatus (*elapsed)(TenonEvent* start, TenonEvent* end, double* seconds);
} TenonTimestampExtension;

/* Estimates: how a schedule would occupy the device, so that a tuner can pass it over. */
#define TENON_ESTIMATE_EXTENSION "tenon.estimates"
#define TENON_ESTIMATE_VERSION 1

/* Of the kernel that does most of a candidate's work. */
typedef struct TenonEstimate {
  uint32_t size;
  uint32_t cube_size;
  uint64_t cube_count;
  uint64_t shared_bytes;
} TenonEstimate;

typedef struct TenonEstimateExtension {
  uint32_t size;
  uint32_t reserved;
  /* Takes what `prepare` takes, and a value for each symbol. It compiles nothing, and returns
   * TENON_DECLINED only for a schedule that `prepare` declines. */
  TenonStatus (*estimate)(TenonDevice* device, const TenonRequest* request, const char* candidate,
                          const int64_t* schedule, uint32_t axis_count, const int64_t* symbols,
                          uint32_t symbol_count, TenonEstimate* estimate);
} TenonEstimateExtension;

/* Temperature: lets a tuner wait for a hot device, whose timings mislead. */
#define TENON_TEMPERATURE_EXTENSION "tenon.temperature"
#define TENON_TEMPERATURE_VERSION 1

typedef struct TenonTemperatureExtension {
  uint32_t size;
  uint32_t reserved;
  /* TENON_UNAVAILABLE if no sensor can be read. */
  TenonStatus (*read)(TenonDevice* device, double* celsius);
} TenonTemperatureExtension;

/* Memory: lets a host leave room for the other programs that use a device. */
#define TENON_MEMORY_EXTENSION "tenon.memory"
#define TENON_MEMORY_VERSION 1

typedef struct TenonMemoryExtension {
  uint32_t size;
  uint32_t reserved;
  /* An estimate of what new buffers could take now. TENON_UNAVAILABLE if the driver does not say.
   */
  TenonStatus (*free_bytes)(TenonDevice* device, uint64_t* bytes);
} TenonMemoryExtension;

/* Scenes: what a ray query searches. A device with TENON_FEATURE_RAY_QUERY offers it. */
#define TENON_SCENE_EXTENSION "tenon.scenes"
#define TENON_SCENE_VERSION 1

typedef struct TenonScene TenonScene;

typedef struct TenonSceneExtension {
  uint32_t size;
  uint32_t reserved;
  /* Builds a scene from `count` triangles, at least one, each of three corners of three F32, at an
   * offset that is a multiple of 4. It follows the queue's work, and waits until it is done with
   * them. The caller keeps the scene until all work that uses its `address` has finished. */
  TenonStatus (*create)(TenonQueue* queue, TenonRegion triangles, uint64_t count,
                        TenonScene** scene, int64_t* address);
  void (*release)(TenonScene* scene);
} TenonSceneExtension;

/* External: an application's own memory and streams, as the device's own API names them. */
#define TENON_EXTERNAL_EXTENSION "tenon.external"
#define TENON_EXTERNAL_VERSION 1

typedef struct TenonExternalExtension {
  uint32_t size;
  uint32_t reserved;
  /* A buffer over the caller's memory, which it keeps until all work on the buffer has finished.
   * Its tensors count as aligned to 256 bytes: a plugin that relies on that declines any other
   * address. */
  TenonStatus (*wrap_memory)(TenonDevice* device, void* address, uint64_t bytes,
                             TenonBuffer** buffer);
  TenonStatus (*address)(TenonBuffer* buffer, void** address);
  /* A queue that submits to the caller's stream, which outlives it. Both decline where the API has
   * no streams. */
  TenonStatus (*wrap_stream)(TenonDevice* device, void* stream, TenonQueue** queue);
  TenonStatus (*stream)(TenonQueue* queue, void** stream);
} TenonExternalExtension;

/* Faults: lets a test see how a device behaves once its work has failed. */
#define TENON_FAULT_EXTENSION "tenon.faults"
#define TENON_FAULT_VERSION 1

typedef struct TenonFaultExtension {
  uint32_t size;
  uint32_t reserved;
  /* Submits work that fails. It may spoil the hardware for the whole process. */
  TenonStatus (*submit)(TenonQueue* queue);
} TenonFaultExtension;

#endif
