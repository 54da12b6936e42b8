/* What a device says about itself. */
#ifndef TENON_ABI_DEVICE_H
#define TENON_ABI_DEVICE_H

#include "tenon/abi/types.h"

/* In the order of automatic choice. */
typedef uint32_t TenonDeviceClass;
enum {
  TENON_CLASS_DISCRETE = 1,
  TENON_CLASS_INTEGRATED = 2,
  TENON_CLASS_CPU = 3,
  TENON_CLASS_SOFTWARE = 4 /* a GPU API emulated on the CPU */
};

/* Bits of TenonDeviceInfo.features. */
enum {
  TENON_FEATURE_PLANES = 1,
  TENON_FEATURE_COOPERATIVE_MATRIX = 2,
  TENON_FEATURE_RAY_QUERY = 4,
  TENON_FEATURE_ASYNC_PROXY = 8,
  TENON_FEATURE_ATOMICS = 16,
  TENON_FEATURE_DEVICE_MEMORY_SCOPE = 32
};

/* A product that one plane computes together: [m, k] by [k, n]. */
typedef struct TenonMatrixShape {
  uint32_t size;
  uint32_t m;
  uint32_t n;
  uint32_t k;
  TenonType factor_type;
  TenonType sum_type;
} TenonMatrixShape;

/* Its pointers stay valid until the plugin instance is closed. */
typedef struct TenonDeviceInfo {
  uint32_t size;
  TenonDeviceClass device_class;
  const char* name;
  const char* driver; /* name and version: it changes whenever compiled kernels may */
  /* The hardware's identity, the same under every plugin that sees it: zeros and "" if unknown. */
  uint8_t uuid[16];
  const char* pci_address; /* "0000:3b:00.0" */
  uint64_t features;
  uint64_t types; /* bit t is set if MAP reads and writes the TenonType t */
  uint64_t memory_bytes;
  uint64_t max_allocation_bytes;
  uint64_t max_binding_bytes; /* the span of one operand */
  uint64_t shared_memory_bytes;
  uint32_t max_cube_size_x;
  uint32_t max_units_per_cube;
  uint32_t max_cubes[3];
  uint32_t min_plane_width; /* both 0 without planes */
  uint32_t max_plane_width;
  uint32_t compute_units;
  const TenonMatrixShape* matrix_shapes;
  uint32_t matrix_shape_count;
  uint32_t matrix_shape_stride;
  /* Of the TenonSource that it takes: "cuda", "hip", "opencl", "glsl"; or NULL. */
  const char* language;
  /* With the external extension: the device's number in its own API, which may differ from its
   * index. */
  uint64_t native_number;
} TenonDeviceInfo;

#endif
