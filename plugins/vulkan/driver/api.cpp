#include "driver/api.hpp"

#include <unistd.h>

#include <mutex>

#include "compile/compiler.hpp"

namespace tenon::vulkan {

const Api& Api::shared() {
  static std::mutex mutex;
  static const Api* api = nullptr;
  static pid_t owner = 0;  // a forked child has none of the driver's threads
  const std::scoped_lock lock(mutex);
  if (owner != getpid()) {
    api = new Api;
    owner = getpid();
  }
  return *api;
}

Api::Api() {
  const sdk::Library loader =
      open_library({"libvulkan.so.1"}, "install the Vulkan loader (libvulkan1)");
  const auto find =
      loader.require<std::remove_pointer_t<PFN_vkGetInstanceProcAddr>>("vkGetInstanceProcAddr");
  auto application = blank<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "Tenon";
  application.apiVersion = VK_API_VERSION_1_3;
  auto description = blank<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  description.pApplicationInfo = &application;
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));
  const VkResult result = create(&description, nullptr, &instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) {
    fail(TENON_UNAVAILABLE, "the Vulkan loader found no driver: install your GPU's");
  }
  if (result != VK_SUCCESS) {
    fail(TENON_UNAVAILABLE, "Vulkan does not start: ", result_name(result));
  }
#define TENON_FIND(name) name = reinterpret_cast<PFN_##name>(find(instance, #name));
  TENON_VULKAN_INSTANCE_FUNCTIONS(TENON_FIND)
#ifdef VK_KHR_cooperative_matrix
  TENON_FIND(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)
#endif
#undef TENON_FIND
}

DeviceApi::DeviceApi(const Api& api, VkDevice device) {
#define TENON_FIND(name) \
  name = reinterpret_cast<PFN_##name>(api.vkGetDeviceProcAddr(device, #name));
  TENON_VULKAN_DEVICE_FUNCTIONS(TENON_FIND)
#undef TENON_FIND
}

std::string result_name(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return "the host is out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return "the device is out of memory";
    case VK_ERROR_TOO_MANY_OBJECTS:
      return "the driver allows no more such objects";
    case VK_ERROR_MEMORY_MAP_FAILED:
      return "the process has no room to map the memory";
    case VK_ERROR_OUT_OF_POOL_MEMORY:
    case VK_ERROR_FRAGMENTED_POOL:
    case VK_ERROR_FRAGMENTATION:
      return "the driver has no room for descriptors";
    case VK_ERROR_UNKNOWN:
      return "the driver failed without giving a cause";
    case VK_ERROR_INITIALIZATION_FAILED:
      return "the driver could not initialize it";
    case VK_ERROR_DEVICE_LOST:
      return "the device is lost: a kernel faulted or ran too long, or the driver was reset";
    case VK_ERROR_LAYER_NOT_PRESENT:
      return "a layer that the environment names cannot be loaded";
    default:
      return text("VkResult ", static_cast<int>(result));
  }
}

bool is_out_of_memory(VkResult result) {
  return result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
         result == VK_ERROR_TOO_MANY_OBJECTS || result == VK_ERROR_MEMORY_MAP_FAILED ||
         result == VK_ERROR_OUT_OF_POOL_MEMORY || result == VK_ERROR_FRAGMENTED_POOL ||
         result == VK_ERROR_FRAGMENTATION;
}

}  // namespace tenon::vulkan
