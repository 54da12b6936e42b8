#include "plan/target.hpp"

namespace tenon::opencl {

OpenClTarget::OpenClTarget(const TenonDeviceInfo& limits, Tier instructions) : tier(instructions) {
  static constexpr KernelFile kKernelFiles[]{
#include "kernel_files.inc"
  };
  kernel_files = kKernelFiles;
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

}  // namespace tenon::opencl
