// The exported table. A host copies it before the settings are known, so each entry forwards to a
// second table, which the first instance_create fills.
#include <dlfcn.h>

#include <cstring>
#include <vector>

#include "fault.hpp"

namespace tenon::faulty {
namespace {

TenonHost first_host;
TenonPlugin correct_table;
TenonPlugin faulty_table;

Fault find_fault(std::string_view name) {
  for (const Faults& group :
       {candidate_faults(), combination_faults(), counting_faults(), device_faults(),
        extension_faults(), program_faults(), operand_faults(), queue_faults(), result_faults()}) {
    if (group.contains(name)) {
      return group.at(name);
    }
  }
  return nullptr;
}

TenonStatus fill_tables(const TenonHost& host) {
  first_host = host;
  const char* path = host.setting(host.context, "wraps");
  void* library = path != nullptr ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (library == nullptr) {
    return fail(TENON_UNAVAILABLE, "the setting \"wraps\" must be the path of a correct plugin");
  }
  const auto entry = reinterpret_cast<decltype(&tenon_plugin)>(dlsym(library, "tenon_plugin"));
  correct_table = *entry(TENON_ABI_MAJOR, TENON_ABI_MINOR);
  faulty_table = correct_table;
  if (const char* name = host.setting(host.context, "fault")) {
    const Fault fault = find_fault(name);
    if (fault == nullptr) {
      return fail(TENON_UNAVAILABLE, "the setting \"fault\" names no fault");
    }
    fault(faulty_table);
  }
  return TENON_OK;
}

TenonStatus instance_create(const TenonHost* host, TenonInstance** instance, uint32_t* count) {
  static const TenonStatus filled = fill_tables(*host);
  return filled == TENON_OK ? faulty_table.instance_create(host, instance, count) : filled;
}

template <auto Entry, class Result, class... Arguments>
Result forward(Arguments... arguments) {
  return (faulty_table.*Entry)(arguments...);
}

/// So that each fault can take the tensors as a plain array.
TenonStatus bind_without_gaps(TenonKernel* kernel, const TenonTensorHandle* tensors, uint32_t count,
                              uint32_t stride, TenonRegion scratch, TenonRegion persistent,
                              TenonBinding** binding) {
  std::vector<TenonTensorHandle> plain(count);
  for (size_t i = 0; i < count; ++i) {
    std::memcpy(&plain[i], reinterpret_cast<const char*>(tensors) + i * stride, sizeof plain[i]);
    plain[i].size = sizeof plain[i];
  }
  return faulty_table.bind(kernel, plain.data(), count, sizeof plain[0], scratch, persistent,
                           binding);
}

constexpr TenonPlugin kExported{.size = sizeof(TenonPlugin),
                                .abi_major = TENON_ABI_MAJOR,
                                .abi_minor = TENON_ABI_MINOR,
                                .ir_version = TENON_IR_VERSION,
                                .rank = TENON_RANK_VENDOR,
                                .name = "faulty",
                                .version = "1.0",
                                .instance_create = instance_create,
                                .instance_release = forward<&TenonPlugin::instance_release>,
                                .device_info = forward<&TenonPlugin::device_info>,
                                .device_create = forward<&TenonPlugin::device_create>,
                                .device_release = forward<&TenonPlugin::device_release>,
                                .buffer_create = forward<&TenonPlugin::buffer_create>,
                                .buffer_release = forward<&TenonPlugin::buffer_release>,
                                .queue_create = forward<&TenonPlugin::queue_create>,
                                .queue_release = forward<&TenonPlugin::queue_release>,
                                .queue_finish = forward<&TenonPlugin::queue_finish>,
                                .write = forward<&TenonPlugin::write>,
                                .read = forward<&TenonPlugin::read>,
                                .copy = forward<&TenonPlugin::copy>,
                                .fill = forward<&TenonPlugin::fill>,
                                .event_record = forward<&TenonPlugin::event_record>,
                                .event_release = forward<&TenonPlugin::event_release>,
                                .event_wait = forward<&TenonPlugin::event_wait>,
                                .queue_wait = forward<&TenonPlugin::queue_wait>,
                                .propose = forward<&TenonPlugin::propose>,
                                .prepare = forward<&TenonPlugin::prepare>,
                                .kernel_release = forward<&TenonPlugin::kernel_release>,
                                .bind = bind_without_gaps,
                                .binding_release = forward<&TenonPlugin::binding_release>,
                                .launch = forward<&TenonPlugin::launch>,
                                .extension = forward<&TenonPlugin::extension>};

}  // namespace

const TenonPlugin& correct() { return correct_table; }

TenonStatus fail(TenonStatus status, const char* cause) {
  first_host.set_error(first_host.context, cause);
  return status;
}

}  // namespace tenon::faulty

const TenonPlugin* tenon_plugin(uint32_t /*host_abi_major*/, uint32_t /*host_abi_minor*/) {
  return &tenon::faulty::kExported;
}
