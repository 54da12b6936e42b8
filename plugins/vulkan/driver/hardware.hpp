// A physical device: what it offers, less what the settings mask, and how to open it.
#pragma once

#include "compile/compiler.hpp"
#include "driver/api.hpp"
#include "plan/target.hpp"

namespace tenon::vulkan {

// What is known of kinds of GPU beyond what their drivers promise.

/// What tells one kind of GPU from another.
struct Identity {
  uint32_t vendor = 0;
  VkDriverId driver{};
  bool discrete = false;
  uint32_t narrowest_subgroup = 0;
  /// The driver calls a dot product of signed and unsigned bytes accelerated.
  bool mixed_dot = false;
  /// 0 where no extension counts them.
  int64_t compute_units = 0;
};

constexpr uint32_t kAmd = 0x1002;
constexpr uint32_t kIntel = 0x8086;

/// The operations of a submission, for each compute unit. A small GPU's units run far below their
/// rate, since they wait for memory and share their power with a processor.
inline double work_of_a_unit(const Identity& gpu) {
  constexpr int64_t kUnitsOfALargeGpu = 32;
  if (gpu.compute_units >= kUnitsOfALargeGpu) {
    return 4e9;
  }
  const bool gcn = gpu.vendor == kAmd && gpu.narrowest_subgroup == 64;
  return gcn ? 5e8 : 2e9;
}

/// Whether its cooperative matrices are likely to be slower than kernels without them.
inline bool has_slow_matrices(const Identity& gpu) {
  // Intel's subgroups are at least 16 wide from Xe2 on, where its matrices become fast.
  if (gpu.vendor == kIntel) {
    return gpu.narrowest_subgroup < 16;
  }
  // AMD's own drivers list matrices on every GPU. The instructions for them came with RDNA 3, as
  // did the mixed dot product.
  const bool amds_own =
      gpu.driver == VK_DRIVER_ID_AMD_OPEN_SOURCE || gpu.driver == VK_DRIVER_ID_AMD_PROPRIETARY;
  return amds_own && !gpu.mixed_dot;
}

/// How much one submission may hold. A driver resets a GPU that spends 2 s on one.
struct SubmissionLimit {
  explicit SubmissionLimit(const Identity& gpu)
      : compute_units(gpu.compute_units > 0 ? gpu.compute_units
                      : gpu.discrete        ? 8
                                            : 2),
        work(work_of_a_unit(gpu) * static_cast<double>(compute_units)) {}

  /// The compute units that the device is sure to have.
  int64_t compute_units;
  double work;
};

/// docs/vulkan.md describes them. Making them rejects a bad value.
struct Settings {
  const Host& host;
  std::set<std::string> disabled = host.list_setting(
      "disable", "planes, dot, matrices, ray_query, device_memory_scope, unified_memory");
  std::set<std::string> emulated = host.list_setting("emulate", "dot, matrices");
  std::optional<int64_t> plane_width = host.positive_setting("plane_width");
  std::optional<int64_t> compute_units = host.positive_setting("compute_units");
  std::optional<int64_t> max_allocation = host.positive_setting("max_allocation");
  std::optional<int64_t> submission_work = host.positive_setting("submission_work");

  bool allows(const char* feature) const { return !disabled.contains(feature); }

  /// Those that change kernels, as the end of a driver's description.
  std::string summary() const {
    std::string all = plane_width ? text(", planes of ", *plane_width) : "";
    all += compute_units ? text(", ", *compute_units, " compute units") : "";
    for (const std::string& name : disabled) {
      all += ", no " + name;
    }
    for (const std::string& name : emulated) {
      all += ", emulated " + name;
    }
    return all;
  }
};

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
  bool lists(std::string_view extension) const {
    return std::ranges::any_of(listed_, [&](const VkExtensionProperties& each) {
      return each.extensionName == extension;
    });
  }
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
