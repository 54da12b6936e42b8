// What the runtime says of a GPU.
#pragma once

#include "plan/target.hpp"
#include "platform/api.hpp"

namespace tenon::hip {

/// It holds the text that its target's TenonDeviceInfo points at.
class Hardware : public Object {
 public:
  /// Throws TENON_UNAVAILABLE if a query fails, or the kernels do not suit the GPU.
  Hardware(const Api& api, int number, std::string_view highest_tier)
      : ordinal(number),
        architecture(api.architecture(ordinal)),
        tier(Tier::of(architecture).limited_to(highest_tier)),
        name(queried_text(api, api.hipDeviceGetName, ordinal)),
        pci_address(in_lower_case(queried_text(api, api.hipDeviceGetPCIBusId, ordinal))),
        driver(text(api.version, ", ", architecture, ", ", tier.name(), " tier")),
        target(describe(api), tier) {}

  const int ordinal;
  const std::string architecture;
  const Tier tier;
  const std::string name;
  const std::string pci_address;
  const std::string driver;
  const HipTarget target;

 private:
  static void check_query(const Api& api, hipError_t result, int ordinal) {
    if (result != hipSuccess) {
      fail(TENON_UNAVAILABLE, "a query of GPU ", ordinal, " failed with ",
           api.hipGetErrorName(result));
    }
  }

  static std::string queried_text(const Api& api, hipError_t (*query)(char*, int, int),
                                  int ordinal) {
    std::array<char, 257> letters{};
    check_query(api, query(letters.data(), static_cast<int>(letters.size()) - 1, ordinal), ordinal);
    return letters.data();
  }

  // It has no UUID: the one that HIP gives is not the one that Vulkan does.
  TenonDeviceInfo describe(const Api& api) const {
    const auto attribute = [&](hipDeviceAttribute_t which) {
      int value = 0;
      check_query(api, api.hipDeviceGetAttribute(&value, which, ordinal), ordinal);
      return static_cast<uint32_t>(value);
    };
    size_t memory = 0;
    check_query(api, api.hipDeviceTotalMem(&memory, ordinal), ordinal);
    TenonDeviceInfo info{};
    info.device_class = attribute(hipDeviceAttributeIntegrated) != 0 ? TENON_CLASS_INTEGRATED
                                                                     : TENON_CLASS_DISCRETE;
    // Without its table of products, ROCm gives an empty name.
    info.name = name.empty() ? architecture.c_str() : name.c_str();
    info.driver = driver.c_str();
    info.pci_address = pci_address.c_str();
    info.memory_bytes = info.max_allocation_bytes = info.max_binding_bytes = memory;
    info.shared_memory_bytes = attribute(hipDeviceAttributeMaxSharedMemoryPerBlock);
    info.max_cube_size_x = attribute(hipDeviceAttributeMaxBlockDimX);
    info.max_units_per_cube = attribute(hipDeviceAttributeMaxThreadsPerBlock);
    info.min_plane_width = info.max_plane_width = attribute(hipDeviceAttributeWarpSize);
    info.compute_units = attribute(hipDeviceAttributeMultiprocessorCount);

    // hipRTC compiles for wavefronts of 64 before gfx10, and for wavefronts of 32 from there on.
    const std::string_view model = std::string_view(architecture).substr(0, architecture.find(':'));
    const uint32_t compiled_width =
        !tier.nvidia && model.size() == std::size("gfx90a") - 1 ? 64 : 32;
    if (info.max_plane_width != compiled_width) {
      fail(TENON_UNAVAILABLE, info.name, " has wavefronts of ", info.max_plane_width,
           " lanes, and kernels for ", model, " have ", compiled_width);
    }
    return info;
  }
};

}  // namespace tenon::hip
