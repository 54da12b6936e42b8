#include "plan/target.hpp"

namespace tenon::opencl {
namespace {

std::string arguments_of(const Dispatch& dispatch) {
  std::string passed;
  std::string list;
  std::string values;
  for (const Address& address : dispatch.addresses) {
    passed += text("long ", address.name, ";\n");
    list += text("global uchar* buffer_", address.name, ", ");
    values += text("buffer_", address.name, " + passed.", address.name, ", ");
  }
  for (const Number& number : dispatch.numbers) {
    passed += text(number.type_name(), " ", number.name, ";\n");
    values += text("passed.", number.name, ", ");
  }
  return text(
      "typedef struct {\n", passed, "} Passed;\ntypedef struct {\n", dispatch.argument_members(),
      "local void* slots;\nlocal void* shared_memory;\n} Arguments;\n#define ARGUMENT_LIST ", list,
      "const Passed passed\n#define ARGUMENT_VALUES {", values, "}\n");
}

}  // namespace

OpenClTarget::OpenClTarget(const TenonDeviceInfo& limits, Tier instructions) : tier(instructions) {
  static constexpr KernelFile kKernelFiles[]{
#include "kernel_files.inc"
  };
  kernel_files = kKernelFiles;
  runs_hybrid_ops = true;
  applies_caps_and_sinks = true;
  attends_ragged_and_fp8 = true;
  dialect = Dialect::OpenCl;
  device = limits;
  device.language = language_of(dialect);
  device.types = kAllElementTypes;
  device.features = TENON_FEATURE_ATOMICS | (tier.sub_group_votes ? TENON_FEATURE_PLANES : 0) |
                    (tier.device_scope ? TENON_FEATURE_DEVICE_MEMORY_SCOPE : 0);
  device.min_plane_width = device.max_plane_width = tier.sub_group_votes ? tier.sub_group_size : 0;
}

void OpenClTarget::begin(Source& source) const {
  source.define("PLANE", tier.sub_group_size);
  for (const auto& [macro, holds] :
       {std::pair("TN_PROCESSOR", device.device_class == TENON_CLASS_SOFTWARE),
        {"TN_KHR_SUB_GROUPS", tier.sub_groups == SubGroups::Khr},
        {"TN_INTEL_SUB_GROUPS", tier.sub_groups == SubGroups::Intel},
        {"TN_PTX_PLANES", tier.sub_groups == SubGroups::Ptx},
        {"TN_REQUIRES_SUB_GROUP_SIZE", tier.requires_width},
        {"TN_PLANES", tier.sub_group_votes},
        {"TN_HALF", tier.half},
        {"TN_EXACT_DIVISION", tier.exact_division},
        {"TN_DEVICE_SCOPE", tier.device_scope}}) {
    if (holds) {
      source.define(macro, 1);
    }
  }
  source.include("base");
  if (source.name() != "program") {
    source.include("grid");
  }
}

std::string entry_name(const Dispatch& dispatch) { return "tenon_" + dispatch.name; }

std::string whole_source(const Dispatch& dispatch) {
  return text(prelude(Dialect::OpenCl), "#define TN_ENTRY ", entry_name(dispatch), "\n",
              dispatch.constant_macros(), dispatch.head, arguments_of(dispatch), dispatch.body);
}

size_t struct_bytes(const Dispatch& dispatch) {
  const auto numbers = static_cast<int64_t>(dispatch.number_bytes());
  return dispatch.addresses.size() * sizeof(int64_t) + round_up(numbers, sizeof(int64_t));
}

size_t parameter_bytes(const Dispatch& dispatch) {
  return dispatch.addresses.size() * sizeof(int64_t) + struct_bytes(dispatch);
}

void OpenClTarget::check_arguments(const Dispatch& dispatch) const {
  if (parameter_bytes(dispatch) > most_parameter_bytes) {
    decline("so many operands take ", parameter_bytes(dispatch),
            " bytes of parameters, and a kernel has ", most_parameter_bytes);
  }
}

}  // namespace tenon::opencl
