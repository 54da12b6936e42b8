// A physical device: what it offers, less what the settings mask, and how to open it.
#pragma once

#include "compile/compiler.hpp"
#include "driver/api.hpp"
#include "driver/settings.hpp"
#include "driver/vendors.hpp"
#include "plan/target.hpp"

namespace tenon::vulkan {

class Hardware : NotCopyable {
 public:
  /// Throws TENON_UNAVAILABLE, with what it lacks, for a device that cannot run the plugin. `knows`
  /// says whether the compiler has a GLSL extension.
  Hardware(const Api& api, VkPhysicalDevice handle, const Settings& settings,
           const std::function<bool(std::string_view)>& knows);

  /// With one queue of `queue_family`.
  VkResult open(VkDevice* device) const;
  /// Only if it `reports_budget`. The heaps count as they do for its memory.
  uint64_t free_bytes() const;

  Target target;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  uint32_t queue_family = 0;
  uint32_t timestamp_bits = 0;
  /// The host can map the device's own memory, at no cost to kernels.
  bool unified = false;
  bool sets_subgroup_size = false;
  bool reports_budget = false;
  SubmissionLimit submission{Identity{}};
  FloatControls f16_controls;
  FloatControls f32_controls;
  /// The types that a program or hand-written source may use, and the device is opened without.
  /// Each has the name of its feature.
  std::vector<std::pair<Capability, const char*>> lacking;

 private:
  bool lists(std::string_view extension) const;
  /// Enables the extension, if the device has it.
  bool take(const char* extension);
  void read_features();
  void require_features() const;
  void note_lacking_types();
  void choose_queue_family();
  Identity identify(const Settings& settings) const;
  void describe(const Settings& settings);
  void describe_subgroups(const Settings& settings);
  void describe_matrices();

  const Api& api_;
  VkPhysicalDevice handle_;
  std::vector<VkExtensionProperties> listed_;
  std::vector<const char*> extensions_;
  std::string driver_;
  std::string pci_address_;

  // One chain, which is read from the driver and then handed back to enable what it holds.
  VkPhysicalDeviceFeatures2 features_{};
  VkPhysicalDeviceVulkan11Features features11_{};
  VkPhysicalDeviceVulkan12Features features12_{};
  VkPhysicalDeviceSubgroupSizeControlFeatures size_control_{};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot_product_{};
#ifdef VK_KHR_cooperative_matrix
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices_{};
#else
  VkPhysicalDeviceCooperativeMatrixFeaturesNV matrices_{};  // the same members, which stay false
#endif
  VkPhysicalDeviceAccelerationStructureFeaturesKHR structures_{};
  VkPhysicalDeviceRayQueryFeaturesKHR ray_query_{};
};

}  // namespace tenon::vulkan
