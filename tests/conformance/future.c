/* A plugin of the next major version. It is a library of its own, since a host judges the version
 * before it offers any setting. */
#include "tenon/plugin.h"

const TenonPlugin* tenon_plugin(uint32_t host_abi_major, uint32_t host_abi_minor) {
  static const TenonPlugin table = {.size = sizeof table, .abi_major = TENON_ABI_MAJOR + 1};
  (void)host_abi_major;
  (void)host_abi_minor;
  return &table;
}
