// A stand-in for an NPU: the plugin at DONOR, but it declines every request that has a symbol.
#include <dlfcn.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string_view>

#include "tenon/plugin.h"

namespace {

constexpr uint16_t kMinor = MINOR;

TenonPlugin donor;
TenonPackingExtension donor_packing;
TenonHost host;
// The settings "memory" and "declined_op", or 0.
uint64_t memory_bytes;
uint64_t declined_op;
std::atomic<int64_t> prepares;

uint64_t setting(const char* name) {
  const char* text = host.setting(host.context, name);
  return text != nullptr ? std::strtoull(text, nullptr, 10) : 0;
}

bool declines(const TenonRequest* request) {
  const char* cause = nullptr;
  if (request->symbol_count > 0) {
    cause = "it takes fixed sizes only";
  } else if (kMinor == 0 && request->precision > TENON_PRECISION_TF32) {
    cause = "the precision is unknown";
  } else if (declined_op != 0 && request->nodes[0].op == declined_op) {
    cause = "the op is switched off";
  }
  if (cause != nullptr) {
    host.set_error(host.context, cause);
  }
  return cause != nullptr;
}

TenonStatus choose(TenonDevice* device, const TenonUse* uses, uint32_t count, uint32_t stride,
                   uint64_t* layout, uint64_t* bytes) {
  for (size_t i = 0; i < count; ++i) {
    const char* use = reinterpret_cast<const char*>(uses) + i * stride;
    if (declines(reinterpret_cast<const TenonUse*>(use)->request)) {
      return TENON_DECLINED;
    }
  }
  return donor_packing.choose(device, uses, count, stride, layout, bytes);
}

const void* extension(TenonDevice* device, const char* name, uint32_t version) {
  const void* given = donor.extension != nullptr ? donor.extension(device, name, version) : nullptr;
  if (given == nullptr || std::string_view(name) != TENON_PACKING_EXTENSION) {
    return given;
  }
  static const TenonPackingExtension packing = [&] {
    donor_packing = *static_cast<const TenonPackingExtension*>(given);
    TenonPackingExtension changed = donor_packing;
    changed.choose = choose;
    return changed;
  }();
  return &packing;
}

TenonPlugin wrapped() {
  TenonPlugin table = donor;
  table.name = NAME;
  table.abi_minor = kMinor;
  table.instance_create = [](const TenonHost* given, TenonInstance** instance, uint32_t* count) {
    host = *given;
    memory_bytes = setting("memory");
    declined_op = setting("declined_op");
    return donor.instance_create(given, instance, count);
  };
  table.device_info = [](TenonInstance* instance, uint32_t index, TenonDeviceInfo* info) {
    const TenonStatus status = donor.device_info(instance, index, info);
    if (status == TENON_OK) {
      info->device_class = TENON_CLASS_INTEGRATED;
      info->memory_bytes = memory_bytes != 0 ? memory_bytes : info->memory_bytes;
    }
    return status;
  };
  table.propose = [](TenonDevice* device, const TenonRequest* request, auto... rest) {
    return declines(request) ? TenonStatus{TENON_DECLINED}
                             : donor.propose(device, request, rest...);
  };
  table.prepare = [](TenonDevice* device, const TenonRequest* request, auto... rest) {
    ++prepares;
    return declines(request) ? TenonStatus{TENON_DECLINED}
                             : donor.prepare(device, request, rest...);
  };
  table.extension = extension;
  return table;
}

}  // namespace

/// The calls of `prepare` since the library was loaded.
TENON_EXPORT int64_t tenon_fixed_prepares() { return prepares; }

const TenonPlugin* tenon_plugin(uint32_t major, uint32_t minor) {
  static const TenonPlugin table = [&] {
    Dl_info self{};
    dladdr(&donor, &self);
    const auto path = std::filesystem::path(self.dli_fname).parent_path() / DONOR;
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    const auto entry = reinterpret_cast<decltype(&tenon_plugin)>(dlsym(library, "tenon_plugin"));
    donor = *entry(major, minor);
    return wrapped();
  }();
  return &table;
}
