// The Vulkan loader, opened at run time, and an instance of it.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <vector>

#include "tenon/sdk/backend.hpp"

// clang-format off
#define TENON_VULKAN_INSTANCE_FUNCTIONS(each)                                                     \
  each(vkEnumeratePhysicalDevices) each(vkGetPhysicalDeviceProperties)    \
  each(vkGetPhysicalDeviceProperties2) each(vkGetPhysicalDeviceFeatures2)                         \
  each(vkGetPhysicalDeviceMemoryProperties2)                                                      \
  each(vkGetPhysicalDeviceMemoryProperties) each(vkGetPhysicalDeviceQueueFamilyProperties)        \
  each(vkEnumerateDeviceExtensionProperties) each(vkCreateDevice) each(vkGetDeviceProcAddr)

#define TENON_VULKAN_DEVICE_FUNCTIONS(each)                                                       \
  each(vkDestroyDevice) each(vkGetDeviceQueue) each(vkDeviceWaitIdle) each(vkQueueSubmit)         \
  each(vkCreateSemaphore) each(vkDestroySemaphore) each(vkWaitSemaphores)                         \
  each(vkGetSemaphoreCounterValue) each(vkAllocateMemory) each(vkFreeMemory) each(vkMapMemory)    \
  each(vkCreateBuffer) each(vkDestroyBuffer) each(vkGetBufferMemoryRequirements)                  \
  each(vkBindBufferMemory) each(vkGetBufferDeviceAddress) each(vkCreateCommandPool)               \
  each(vkDestroyCommandPool) each(vkResetCommandPool) each(vkAllocateCommandBuffers)              \
  each(vkBeginCommandBuffer) each(vkEndCommandBuffer) each(vkCmdPipelineBarrier)                  \
  each(vkCmdCopyBuffer) each(vkCmdFillBuffer) each(vkCmdBindPipeline) each(vkCmdPushConstants)    \
  each(vkCmdBindDescriptorSets) each(vkCmdDispatch) each(vkCmdResetQueryPool)                     \
  each(vkCmdWriteTimestamp) each(vkCreateQueryPool) each(vkDestroyQueryPool)                      \
  each(vkGetQueryPoolResults) each(vkCreateDescriptorSetLayout)                                   \
  each(vkDestroyDescriptorSetLayout) each(vkCreateDescriptorPool) each(vkDestroyDescriptorPool)   \
  each(vkAllocateDescriptorSets) each(vkUpdateDescriptorSets) each(vkCreatePipelineLayout)        \
  each(vkDestroyPipelineLayout) each(vkCreateShaderModule) each(vkDestroyShaderModule)            \
  each(vkCreatePipelineCache) each(vkDestroyPipelineCache) each(vkGetPipelineCacheData)           \
  each(vkCreateComputePipelines) each(vkDestroyPipeline) each(vkCreateAccelerationStructureKHR)   \
  each(vkDestroyAccelerationStructureKHR) each(vkGetAccelerationStructureBuildSizesKHR)           \
  each(vkGetAccelerationStructureDeviceAddressKHR) each(vkCmdBuildAccelerationStructuresKHR)
// clang-format on

#define TENON_VULKAN_POINTER(name) PFN_##name name = nullptr;

namespace tenon::vulkan {

using namespace sdk;  // NOLINT(google-build-using-namespace): the plugin is written in these terms

/// The functions of extensions that a driver lacks are null.
class Api : NotCopyable {
 public:
  /// The process's one instance, which is never destroyed: after some thirty instances in turn,
  /// NVIDIA's driver no longer starts. Throws TENON_UNAVAILABLE if there is no loader or no driver.
  static const Api& shared();

  VkInstance instance = VK_NULL_HANDLE;
  TENON_VULKAN_INSTANCE_FUNCTIONS(TENON_VULKAN_POINTER)
#ifdef VK_KHR_cooperative_matrix  // headers before 1.3.255 lack it
  TENON_VULKAN_POINTER(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)
#endif

 private:
  Api();
};

/// Taken from the driver itself, so calls skip the loader.
struct DeviceApi {
  DeviceApi() = default;
  DeviceApi(const Api& api, VkDevice device);

  TENON_VULKAN_DEVICE_FUNCTIONS(TENON_VULKAN_POINTER)
};

std::string result_name(VkResult result);
/// Whether a call failed for want of memory, which harms nothing that exists.
bool is_out_of_memory(VkResult result);

/// Zeros, under the structure's type.
template <class Structure>
Structure blank(VkStructureType type) {
  Structure made{};
  made.sType = type;
  return made;
}

/// Puts `added` into the chain of structures that starts at `head`.
template <class Head, class Added>
void chain(Head& head, Added& added) {
  added.pNext = const_cast<void*>(static_cast<const void*>(head.pNext));
  head.pNext = &added;
}

/// The result of a function that is called once for the count and once for the elements. Throws
/// TENON_UNAVAILABLE if it fails.
template <class Element, class Ask>
std::vector<Element> listed(std::string_view what, Ask ask, const Element& empty = {}) {
  uint32_t count = 0;
  VkResult result = ask(&count, nullptr);
  std::vector<Element> elements(result < VK_SUCCESS ? 0 : count, empty);
  if (!elements.empty()) {
    result = ask(&count, elements.data());
  }
  if (result < VK_SUCCESS) {
    fail(TENON_UNAVAILABLE, "Vulkan lists no ", what, ": ", result_name(result));
  }
  elements.resize(count);
  return elements;
}

}  // namespace tenon::vulkan
