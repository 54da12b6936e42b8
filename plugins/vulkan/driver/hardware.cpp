#include "driver/hardware.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "driver/memory.hpp"

namespace tenon::vulkan {
namespace {

/// The widest subgroup that the kernel IR allows.
constexpr uint32_t kLargestSubgroup = 64;

TenonDeviceClass class_of(VkPhysicalDeviceType type) {
  switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
      return TENON_CLASS_DISCRETE;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
    case VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU:
      return TENON_CLASS_INTEGRATED;
    default:
      return TENON_CLASS_SOFTWARE;
  }
}

template <class Structure>
Structure ask(const Api& api, VkPhysicalDevice device, VkStructureType type) {
  auto all = blank<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
  auto wanted = blank<Structure>(type);
  chain(all, wanted);
  api.vkGetPhysicalDeviceProperties2(device, &all);
  return wanted;
}

/// Some features, such as robust access, cost time when they are on.
template <class Structure, class... Members>
void keep_only(Structure& features, Members... members) {
  Structure kept{};
  ((kept.*members = features.*members), ...);
  features = kept;
}

}  // namespace

#define TENON_ASK(Name, TYPE) \
  ask<VkPhysicalDevice##Name>(api_, handle_, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##TYPE)

Hardware::Hardware(const Api& api, VkPhysicalDevice handle, const Settings& settings,
                   const std::function<bool(std::string_view)>& knows)
    : api_(api), handle_(handle) {
  api.vkGetPhysicalDeviceProperties(handle, &properties);
  if (properties.apiVersion < VK_API_VERSION_1_2) {
    fail(TENON_UNAVAILABLE, properties.deviceName, " has Vulkan 1.",
         VK_API_VERSION_MINOR(properties.apiVersion), ", and the plugin needs 1.2");
  }
  api.vkGetPhysicalDeviceMemoryProperties(handle, &memory);
  listed_ = listed<VkExtensionProperties>(
      "extensions", [&](uint32_t* count, VkExtensionProperties* list) {
        return api.vkEnumerateDeviceExtensionProperties(handle, nullptr, count, list);
      });
  read_features();
  require_features();
  note_lacking_types();
  choose_queue_family();
  describe(settings);
  describe_subgroups(settings);

  target.dot_products =
      dot_product_.shaderIntegerDotProduct != 0 && settings.allows("dot") &&
      (settings.emulated.contains("dot") ||
       TENON_ASK(ShaderIntegerDotProductProperties, SHADER_INTEGER_DOT_PRODUCT_PROPERTIES)
               .integerDotProduct4x8BitPackedSignedAccelerated != 0) &&
      knows("GL_EXT_integer_dot_product");
  target.matrices =
      settings.emulated.contains("matrices") || target.device.device_class != TENON_CLASS_SOFTWARE;
  if (matrices_.cooperativeMatrix != 0 && features12_.shaderFloat16 != 0 &&
      features12_.vulkanMemoryModel != 0 && target.subgroup_size > 0 &&
      settings.allows("matrices") && knows("GL_KHR_cooperative_matrix")) {
    describe_matrices();
  }
  if (ray_query_.rayQuery != 0 && structures_.accelerationStructure != 0 &&
      settings.allows("ray_query")) {
    target.device.features |= TENON_FEATURE_RAY_QUERY;
  }
  if (features12_.vulkanMemoryModel != 0 && features12_.vulkanMemoryModelDeviceScope != 0 &&
      settings.allows("device_memory_scope")) {
    target.device.features |= TENON_FEATURE_DEVICE_MEMORY_SCOPE;
  }
}

bool Hardware::take(const char* extension) {
  if (lists(extension)) {
    extensions_.push_back(extension);
  }
  return lists(extension);
}

void Hardware::read_features() {
  const auto add = [&](auto& structure, VkStructureType type) {
    structure.sType = type;
    chain(features_, structure);
  };
  const bool core13 = properties.apiVersion >= VK_API_VERSION_1_3;
  features_.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
  add(features11_, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES);
  add(features12_, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  if (core13 || take(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
    add(size_control_, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES);
  }
  if (core13 || take(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) {
    add(dot_product_, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES);
  }
#ifdef VK_KHR_cooperative_matrix
  if (api_.vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR != nullptr &&
      take(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) {
    add(matrices_, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
  }
#endif
  if (lists(VK_KHR_RAY_QUERY_EXTENSION_NAME) &&
      take(VK_KHR_DEFERRED_HOST_OPERATIONS_EXTENSION_NAME) &&
      take(VK_KHR_ACCELERATION_STRUCTURE_EXTENSION_NAME) && take(VK_KHR_RAY_QUERY_EXTENSION_NAME)) {
    add(structures_, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ACCELERATION_STRUCTURE_FEATURES_KHR);
    add(ray_query_, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_RAY_QUERY_FEATURES_KHR);
  }
  reports_budget = take(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  take("VK_KHR_portability_subset");  // a device that has it is opened with it
  api_.vkGetPhysicalDeviceFeatures2(handle_, &features_);

  keep_only(features_.features, &VkPhysicalDeviceFeatures::shaderInt64,
            &VkPhysicalDeviceFeatures::shaderInt16);
  using Core11 = VkPhysicalDeviceVulkan11Features;
  keep_only(features11_, &Core11::sType, &Core11::pNext, &Core11::storageBuffer16BitAccess);
  using Core12 = VkPhysicalDeviceVulkan12Features;
  keep_only(features12_, &Core12::sType, &Core12::pNext, &Core12::storageBuffer8BitAccess,
            &Core12::shaderFloat16, &Core12::shaderInt8, &Core12::scalarBlockLayout,
            &Core12::shaderSubgroupExtendedTypes, &Core12::timelineSemaphore,
            &Core12::bufferDeviceAddress, &Core12::vulkanMemoryModel,
            &Core12::vulkanMemoryModelDeviceScope);
  // The memory model without its device scope would forbid every atomic, which has that scope.
  features12_.vulkanMemoryModel &= features12_.vulkanMemoryModelDeviceScope;
  matrices_.cooperativeMatrixRobustBufferAccess = VK_FALSE;
  structures_.accelerationStructureCaptureReplay = VK_FALSE;
}

void Hardware::require_features() const {
  const std::array<std::pair<const char*, VkBool32>, 6> needed{{
      {"bufferDeviceAddress", features12_.bufferDeviceAddress},
      {"timelineSemaphore", features12_.timelineSemaphore},
      {"scalarBlockLayout", features12_.scalarBlockLayout},
      {"shaderInt64", features_.features.shaderInt64},
      {"storageBuffer8BitAccess", features12_.storageBuffer8BitAccess},
      {"storageBuffer16BitAccess", features11_.storageBuffer16BitAccess},
  }};
  for (const auto& [name, present] : needed) {
    if (present == VK_FALSE) {
      fail(TENON_UNAVAILABLE, properties.deviceName, " lacks the feature ", name);
    }
  }
}

void Hardware::note_lacking_types() {
  const auto note = [&](VkBool32 enabled, Capability capability, const char* feature) {
    if (enabled == VK_FALSE) {
      lacking.emplace_back(capability, feature);
    }
  };
  note(features12_.shaderInt8, Capability::Int8, "shaderInt8");
  note(features_.features.shaderInt16, Capability::Int16, "shaderInt16");
  note(features12_.shaderFloat16, Capability::Float16, "shaderFloat16");
  note(features_.features.shaderFloat64, Capability::Float64, "shaderFloat64");
  note(features12_.shaderBufferInt64Atomics, Capability::Int64Atomics, "shaderBufferInt64Atomics");
}

/// A family without graphics does not hold up the desktop.
void Hardware::choose_queue_family() {
  const auto families = listed<VkQueueFamilyProperties>(
      "queues", [&](uint32_t* count, VkQueueFamilyProperties* list) {
        api_.vkGetPhysicalDeviceQueueFamilyProperties(handle_, count, list);
        return VK_SUCCESS;
      });
  const auto merit = [](const VkQueueFamilyProperties& family) {
    return std::array{(family.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0,
                      family.timestampValidBits > 0,
                      (family.queueFlags & VK_QUEUE_GRAPHICS_BIT) == 0};
  };
  const auto best = std::ranges::max_element(families, {}, merit);
  if (best == families.end() || !merit(*best)[0]) {
    fail(TENON_UNAVAILABLE, properties.deviceName, " has no compute queue");
  }
  queue_family = static_cast<uint32_t>(best - families.begin());
  timestamp_bits = best->timestampValidBits;
}

uint64_t Hardware::free_bytes() const {
  auto budgets = blank<VkPhysicalDeviceMemoryBudgetPropertiesEXT>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
  auto all = blank<VkPhysicalDeviceMemoryProperties2>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2);
  all.pNext = &budgets;
  api_.vkGetPhysicalDeviceMemoryProperties2(handle_, &all);
  const bool discrete = target.device.device_class == TENON_CLASS_DISCRETE;
  uint64_t free = 0;
  for (uint32_t heap = 0; heap < memory.memoryHeapCount; ++heap) {
    const uint64_t left =
        budgets.heapBudget[heap] - std::min(budgets.heapUsage[heap], budgets.heapBudget[heap]);
    if (!discrete) {
      free += left;
    } else if ((memory.memoryHeaps[heap].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) {
      free = std::max(free, left);
    }
  }
  return free;
}

Identity Hardware::identify(const Settings& settings) const {
  const bool core13 = properties.apiVersion >= VK_API_VERSION_1_3;
  Identity identity{
      .vendor = properties.vendorID,
      .driver = TENON_ASK(Vulkan12Properties, VULKAN_1_2_PROPERTIES).driverID,
      .discrete = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
      .narrowest_subgroup = TENON_ASK(Vulkan11Properties, VULKAN_1_1_PROPERTIES).subgroupSize};
  if (core13 || lists(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
    identity.narrowest_subgroup =
        TENON_ASK(SubgroupSizeControlProperties, SUBGROUP_SIZE_CONTROL_PROPERTIES).minSubgroupSize;
  }
  identity.mixed_dot =
      dot_product_.shaderIntegerDotProduct != 0 &&
      TENON_ASK(ShaderIntegerDotProductProperties, SHADER_INTEGER_DOT_PRODUCT_PROPERTIES)
              .integerDotProduct4x8BitPackedMixedSignednessAccelerated != 0;
  if (lists(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) {
    identity.compute_units =
        TENON_ASK(ShaderSMBuiltinsPropertiesNV, SHADER_SM_BUILTINS_PROPERTIES_NV).shaderSMCount;
  } else if (lists(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) {
    identity.compute_units =
        TENON_ASK(ShaderCoreProperties2AMD, SHADER_CORE_PROPERTIES_2_AMD).activeComputeUnitCount;
  }
  identity.compute_units =
      std::min<int64_t>(settings.compute_units.value_or(identity.compute_units), 4096);
  return identity;
}

void Hardware::describe(const Settings& settings) {
  const auto core11 = TENON_ASK(Vulkan11Properties, VULKAN_1_1_PROPERTIES);
  const auto core12 = TENON_ASK(Vulkan12Properties, VULKAN_1_2_PROPERTIES);
  const VkPhysicalDeviceLimits& limits = properties.limits;
  TenonDeviceInfo& device = target.device;
  device.device_class = class_of(properties.deviceType);
  device.name = properties.deviceName;
  driver_ = text("Vulkan 1.", VK_API_VERSION_MINOR(properties.apiVersion), ", ", core12.driverName,
                 " ", core12.driverInfo);
  driver_ += settings.summary();
  device.driver = driver_.c_str();
  std::memcpy(device.uuid, core11.deviceUUID, sizeof(device.uuid));
  if (lists(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME) && device.device_class != TENON_CLASS_SOFTWARE) {
    const auto bus = TENON_ASK(PCIBusInfoPropertiesEXT, PCI_BUS_INFO_PROPERTIES_EXT);
    std::array<char, 40> address{};
    std::snprintf(address.data(), address.size(), "%04x:%02x:%02x.%x", bus.pciDomain, bus.pciBus,
                  bus.pciDevice, bus.pciFunction);
    pci_address_ = address.data();
  }
  device.pci_address = pci_address_.c_str();
  device.features = TENON_FEATURE_ATOMICS;
  device.language = language_of(target.dialect);
  device.types = kAllElementTypes;

  // An integrated GPU may split the host's memory into several heaps, and all of them serve.
  const bool discrete = device.device_class == TENON_CLASS_DISCRETE;
  uint64_t largest_heap = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    if (!discrete || (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) {
      largest_heap = std::max(largest_heap, heap.size);
      device.memory_bytes = discrete ? largest_heap : device.memory_bytes + heap.size;
    }
  }
  uint64_t largest = std::min(largest_heap, core11.maxMemoryAllocationSize);
  if (properties.apiVersion >= VK_API_VERSION_1_3) {
    largest = std::min(largest, TENON_ASK(Vulkan13Properties, VULKAN_1_3_PROPERTIES).maxBufferSize);
  }
  // Kernels reach memory by address, so the limit on a descriptor's range does not apply. The
  // allocator pads a buffer at both ends.
  device.max_allocation_bytes = device.max_binding_bytes =
      std::min<uint64_t>((largest / Allocator::kAlignment - 2) * Allocator::kAlignment,
                         settings.max_allocation.value_or(INT64_MAX));
  unified = !discrete && settings.allows("unified_memory");

  device.shared_memory_bytes = limits.maxComputeSharedMemorySize;
  device.max_cube_size_x = limits.maxComputeWorkGroupSize[0];
  device.max_units_per_cube = limits.maxComputeWorkGroupInvocations;
  std::ranges::copy(limits.maxComputeWorkGroupCount, device.max_cubes);
  target.push_bytes = std::min(limits.maxPushConstantsSize, 256U);

  // Schedules that fill too large a device lose little, so the guess for them errs upwards.
  const Identity identity = identify(settings);
  const int64_t guess = device.device_class == TENON_CLASS_SOFTWARE ? 4 : discrete ? 64 : 16;
  device.compute_units = identity.compute_units > 0 ? identity.compute_units : guess;
  target.slow_matrices = has_slow_matrices(identity);
  submission = SubmissionLimit(identity);
  if (settings.submission_work) {
    submission.work = static_cast<double>(*settings.submission_work);
  }

  f32_controls = {core12.shaderDenormPreserveFloat32 != 0,
                  core12.shaderSignedZeroInfNanPreserveFloat32 != 0,
                  core12.shaderRoundingModeRTEFloat32 != 0};
  f16_controls = {core12.shaderDenormPreserveFloat16 != 0,
                  core12.shaderSignedZeroInfNanPreserveFloat16 != 0,
                  core12.shaderRoundingModeRTEFloat16 != 0};
  if (core12.denormBehaviorIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE) {
    f32_controls.keeps_subnormals = f16_controls.keeps_subnormals =
        f32_controls.keeps_subnormals && f16_controls.keeps_subnormals;
  }
  target.flushes_subnormals = !f32_controls.keeps_subnormals;
  if (core12.roundingModeIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE) {
    f32_controls.rounds_to_even = f16_controls.rounds_to_even =
        f32_controls.rounds_to_even && f16_controls.rounds_to_even;
  }
  target.rounds_f16 = features12_.shaderFloat16 != 0 && f16_controls.keeps_subnormals &&
                      f16_controls.keeps_special_values && f16_controls.rounds_to_even;
}

/// All kernels of a device have one width. Where a driver could vary it, it is pinned.
void Hardware::describe_subgroups(const Settings& settings) {
  constexpr VkSubgroupFeatureFlags kOperations =
      VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
      VK_SUBGROUP_FEATURE_BALLOT_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT |
      VK_SUBGROUP_FEATURE_VOTE_BIT;
  const auto core11 = TENON_ASK(Vulkan11Properties, VULKAN_1_1_PROPERTIES);
  if (!settings.allows("planes") || size_control_.computeFullSubgroups == 0 ||
      (core11.subgroupSupportedOperations & kOperations) != kOperations ||
      (core11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) == 0) {
    return;
  }
  uint32_t least = core11.subgroupSize;
  uint32_t most = core11.subgroupSize;
  if (size_control_.subgroupSizeControl != 0) {
    const auto control = TENON_ASK(SubgroupSizeControlProperties, SUBGROUP_SIZE_CONTROL_PROPERTIES);
    if ((control.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
        control.minSubgroupSize < control.maxSubgroupSize) {
      sets_subgroup_size = true;
      least = control.minSubgroupSize;
      most = std::min(control.maxSubgroupSize, std::max(least, kLargestSubgroup));
      target.device.max_units_per_cube =
          std::min<int64_t>(target.device.max_units_per_cube,
                            control.maxComputeWorkgroupSubgroups *
                                settings.plane_width.value_or(std::clamp(32U, least, most)));
    }
  }
  const int64_t width = settings.plane_width.value_or(std::clamp(32U, least, most));
  if (width < least || width > most || !std::has_single_bit(static_cast<uint64_t>(width))) {
    fail(TENON_UNAVAILABLE, "the setting plane_width is ", width, ", and ", properties.deviceName,
         " has the powers of two from ", least, " to ", most);
  }
  if (width > 1 && width <= kLargestSubgroup) {
    target.subgroup_size = static_cast<int>(width);
    target.device.features |= TENON_FEATURE_PLANES;
    target.device.min_plane_width = target.device.max_plane_width = target.subgroup_size;
  }
}

void Hardware::describe_matrices() {
#ifdef VK_KHR_cooperative_matrix
  using Listed = VkCooperativeMatrixPropertiesKHR;
  const auto all = listed<Listed>(
      "matrix shapes",
      [&](uint32_t* count, Listed* list) {
        return api_.vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(handle_, count, list);
      },
      blank<Listed>(VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR));
  for (const Listed& each : all) {
    if (each.scope == VK_SCOPE_SUBGROUP_KHR && each.AType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
        each.BType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
        each.CType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
        each.ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR && each.saturatingAccumulation == 0) {
      target.matrix_shapes.push_back({sizeof(TenonMatrixShape), each.MSize, each.NSize, each.KSize,
                                      TENON_TYPE_F16, TENON_TYPE_F32});
      target.device.features |= TENON_FEATURE_COOPERATIVE_MATRIX;
    }
  }
  target.device.matrix_shapes = target.matrix_shapes.data();
  target.device.matrix_shape_count = target.matrix_shapes.size();
  target.device.matrix_shape_stride = sizeof(TenonMatrixShape);
#endif
}

VkResult Hardware::open(VkDevice* device) const {
  const float priority = 1;
  auto queue = blank<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
  queue.queueFamilyIndex = queue_family;
  queue.queueCount = 1;
  queue.pQueuePriorities = &priority;
  auto description = blank<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
  description.pNext = &features_;
  description.queueCreateInfoCount = 1;
  description.pQueueCreateInfos = &queue;
  description.enabledExtensionCount = extensions_.size();
  description.ppEnabledExtensionNames = extensions_.data();
  return api_.vkCreateDevice(handle_, &description, nullptr, device);
}

}  // namespace tenon::vulkan
