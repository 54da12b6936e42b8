/* One source for several odd plugins: each takes the table of the plugin that TENON_TEST_DONOR
 * names, and changes it in the way that a macro says. */
#include <dlfcn.h>
#include <stdlib.h>

#include "tenon/plugin.h"

#ifdef FOREIGN
int not_a_plugin(void) { return 0; }
#else

#ifdef UNRESOLVED
void function_of_an_old_library(void);
#endif

#if defined(FIRST) || defined(SECOND)
static TenonStatus (*donor_info)(TenonInstance*, uint32_t, TenonDeviceInfo*);

/* A GPU of 8 GiB, or of TENON_TEST_GPU_BYTES. With TENON_TEST_TWO_GPUS, the second plugin's is
 * another of the same name. */
static TenonStatus as_gpu(TenonInstance* instance, uint32_t index, TenonDeviceInfo* info) {
  const TenonStatus status = donor_info(instance, index, info);
  info->device_class = TENON_CLASS_DISCRETE;
  const char* bytes = getenv("TENON_TEST_GPU_BYTES");
  info->memory_bytes = bytes != NULL ? strtoull(bytes, NULL, 10) : (uint64_t)8 << 30;
  info->uuid[0] = 1;
#ifdef SECOND
  info->uuid[1] = getenv("TENON_TEST_TWO_GPUS") != NULL;
#endif
  return status;
}

static TenonStatus (*donor_prepare)(TenonDevice*, const TenonRequest*, const char*, const int64_t*,
                                    uint32_t, TenonKernel**, TenonKernelInfo*);

/* Each kernel asks for TENON_TEST_SCRATCH_BYTES more. */
static TenonStatus prepare_greedily(TenonDevice* device, const TenonRequest* request,
                                    const char* candidate, const int64_t* schedule, uint32_t count,
                                    TenonKernel** kernel, TenonKernelInfo* info) {
  const TenonStatus status =
      donor_prepare(device, request, candidate, schedule, count, kernel, info);
  const char* bytes = getenv("TENON_TEST_SCRATCH_BYTES");
  info->scratch_bytes += bytes != NULL ? strtoull(bytes, NULL, 10) : 0;
  return status;
}
#endif

const TenonPlugin* tenon_plugin(uint32_t host_abi_major, uint32_t host_abi_minor) {
  static TenonPlugin table;
  const TenonPlugin* (*donor)(uint32_t, uint32_t) = NULL;
  *(void**)&donor = dlsym(dlopen(getenv("TENON_TEST_DONOR"), RTLD_NOW), "tenon_plugin");
  table = *donor(host_abi_major, host_abi_minor);
#if defined(NEWER)
  table.abi_major = TENON_ABI_MAJOR + 1;
#elif defined(UNRESOLVED)
  function_of_an_old_library();
#elif defined(INCOMPLETE)
  table.launch = NULL;
#elif defined(FIRST) || defined(SECOND)
  table.name = NAME;
  donor_info = table.device_info;
  table.device_info = as_gpu;
  donor_prepare = table.prepare;
  table.prepare = prepare_greedily;
#elif defined(OLDER)
  /* A host that reads past the table's size calls abort. */
  table.name = "older";
  table.abi_minor = 0;
  table.size = TENON_PLUGIN_REQUIRED_SIZE;
  table.extension = (const void* (*)(TenonDevice*, const char*, uint32_t))(void (*)(void))abort;
#endif
  return &table;
}
#endif
