/* Pinning: an optional table, under the rules of extensions.h. It gives host memory that a device
 * copies from at the full speed of its bus, where `write` would first copy to memory of its own. */
#ifndef TENON_ABI_PINNING_H
#define TENON_ABI_PINNING_H

#include "tenon/abi/table.h"

#define TENON_PINNING_EXTENSION "tenon.pinning"
#define TENON_PINNING_VERSION 1

typedef struct TenonPinningExtension {
  uint32_t size;
  uint32_t reserved;
  /* A buffer in the host's memory, at `address`. Its one use is as the source of `copy`, and the
   * host leaves its bytes alone while a copy is pending. `buffer_release` frees it, and may wait.
   */
  TenonStatus (*create)(TenonDevice* device, uint64_t bytes, TenonBuffer** buffer, void** address);
} TenonPinningExtension;

#endif
