// The plugin's entry point: it finds the devices, describes them and opens them.
#include <algorithm>

#include "driver/kernel.hpp"
#include "driver/queue.hpp"

namespace tenon::vulkan {
namespace {

class Opened : public PlanningDevice {
 public:
  explicit Opened(Gpu& gpu) : gpu_(gpu) {}

  std::shared_ptr<Buffer> allocate(uint64_t bytes) override {
    return gpu_.allocate(Purpose::Tensors, bytes);
  }
  std::shared_ptr<Queue> create_queue() override {
    gpu_.context.require_alive();
    return std::make_shared<BatchQueue>(gpu_);
  }
  const Target& target() const override { return gpu_.context.hardware.target; }
  std::shared_ptr<Kernel> load(const Request& request, Work work) override {
    return std::make_shared<PipelineKernel>(gpu_, request, std::move(work));
  }

  Extensions extensions() const override {
    return {.replay = true,
            .packing = true,
            .timestamps = gpu_.context.hardware.timestamp_bits > 0,
            .faults = true,
            .estimates = true,
            .scenes = target().has(TENON_FEATURE_RAY_QUERY),
            .memory = gpu_.context.hardware.reports_budget};
  }
  uint64_t free_bytes() override {
    gpu_.context.collect();
    return gpu_.context.hardware.free_bytes();
  }
  std::shared_ptr<Replay> record(std::vector<Launch> launches) override {
    return std::make_shared<Recording>(gpu_, std::move(launches));
  }

 private:
  Gpu& gpu_;
};

std::vector<VkPhysicalDevice> physical_devices(const Api& api) {
  return listed<VkPhysicalDevice>("devices", [&](uint32_t* count, VkPhysicalDevice* list) {
    const VkResult result = api.vkEnumeratePhysicalDevices(api.instance, count, list);
    if (result != VK_ERROR_INITIALIZATION_FAILED) {
      return result;
    }
    *count = 0;  // that is how the loader says that no driver has a device
    return VK_SUCCESS;
  });
}

bool is_gpu(VkPhysicalDevice device) {
  VkPhysicalDeviceProperties properties{};
  Api::shared().vkGetPhysicalDeviceProperties(device, &properties);
  return properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU;
}

/// The status of its failure tells the host whether a GPU is left unused.
Compiler open_compiler() try { return Compiler(); } catch (const Error& error) {
  bool has_gpu = false;
  guard([&] { has_gpu = std::ranges::any_of(physical_devices(Api::shared()), is_gpu); },
        [](const char*) {});
  fail(has_gpu ? TenonStatus{TENON_DEVICE_FAILED} : error.status(), error.what());
}

class VulkanInstance : public DeviceList {
 public:
  explicit VulkanInstance(const Host& host) : host_(host) {
    std::string reasons;
    for (const VkPhysicalDevice device : physical_devices(api_)) {
      guard([&] { add(device); },
            [&](const char* reason) {
              host.log(is_gpu(device) ? TENON_LOG_WARNING : TENON_LOG_INFO,
                       text(reason, ", so it is not used: update its driver"));
              reasons += text(reasons.empty() ? ": " : "; ", reason);
            });
    }
    if (found_.empty()) {
      fail(TENON_UNAVAILABLE, "the Vulkan drivers have no device that the plugin can use", reasons);
    }
    std::ranges::stable_sort(devices, {},
                             [](const Listed& each) { return each.info.device_class; });
  }

 private:
  /// The answer is kept, because the compiler's first use takes longer than all else at start-up.
  bool compiler_knows(std::string_view extension) const {
    const std::string key = text("whether shaderc ", compiler_.identity(), " has ", extension);
    return host_.cached(key, [&] { return compiler_.knows(extension) ? "yes" : "no"; }) == "yes";
  }

  void add(VkPhysicalDevice device) {
    const Hardware& hardware = found_.emplace_back(
        api_, device, settings_, [&](std::string_view name) { return compiler_knows(name); });
    devices.push_back(
        {hardware.target.device, [&] { return std::make_shared<Opened>(gpu_of(hardware)); }});
  }

  Gpu& gpu_of(const Hardware& hardware) {
    return gpus_.try_emplace(&hardware, api_, hardware, compiler_, host_).first->second;
  }

  const Host& host_;
  Settings settings_{host_};
  // First, so that a driver does not bring an older C++ runtime than shaderc needs.
  Compiler compiler_ = open_compiler();
  const Api& api_ = Api::shared();
  std::list<Hardware> found_;
  std::map<const Hardware*, Gpu> gpus_;  // each from its first opening on
};

}  // namespace
}  // namespace tenon::vulkan

const TenonPlugin* tenon_plugin(uint32_t /*host_abi_major*/, uint32_t /*host_abi_minor*/) {
  return tenon::sdk::plugin_table<tenon::vulkan::VulkanInstance>("vulkan", TENON_VERSION,
                                                                 TENON_RANK_VULKAN);
}
