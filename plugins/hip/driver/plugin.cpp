// The HIP plugin's instance, its devices and its entry point.
#include <list>

#include "driver/kernel.hpp"

namespace tenon::hip {
namespace {

/// So few operands cannot have too many arguments, which spares `propose` the planning.
constexpr size_t kSurelyLaunchableOperands = 24;

class HipDevice final : public PlanningDevice {
 public:
  HipDevice(const Api& api, const Host& host, const Hardware& hardware)
      : context_(api, host, hardware) {}

  std::shared_ptr<Buffer> allocate(uint64_t bytes) override {
    return std::make_shared<DeviceBuffer>(context_, bytes);
  }
  std::shared_ptr<Queue> create_queue() override { return make_queue(context_); }
  const Target& target() const override { return context_.hardware.target; }
  bool may_have_too_many_arguments(const Request& request) const override {
    return request.operand_count() > kSurelyLaunchableOperands;
  }
  std::shared_ptr<Kernel> load(const Request& /*request*/, Work work) override {
    return std::make_shared<DeviceKernel>(context_, std::move(work));
  }

  // It injects no faults, because ROCm ends the process when a kernel fails.
  Extensions extensions() const override {
    return {.replay = true, .packing = true, .timestamps = true, .estimates = true, .memory = true};
  }

  uint64_t free_bytes() override {
    size_t free = 0;
    size_t total = 0;
    context_.call("asking for the free memory", context_.api.hipMemGetInfo, &free, &total);
    return free;
  }

  std::shared_ptr<Replay> record(std::vector<Launch> launches) override {
    return std::make_shared<Graph>(context_, launches);
  }

 private:
  Context context_;
};

class HipInstance final : public DeviceList {
 public:
  explicit HipInstance(const Host& host) : api_(host) {
    int count = 0;
    // The count's error is the telling one where there is no GPU.
    const hipError_t started = api_.hipInit(0);
    const hipError_t counted = api_.hipGetDeviceCount(&count);
    if (started != hipSuccess || counted != hipSuccess || count == 0) {
      fail(TENON_UNAVAILABLE, api_.version, " found no GPU (",
           api_.hipGetErrorName(counted != hipSuccess ? counted : started), "): ", api_.advice);
    }
    const std::string highest_tier = host.word_setting("tier").value_or("matrix");
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      try {
        const Hardware& gpu = gpus_.emplace_back(api_, ordinal, highest_tier);
        devices.push_back(
            {gpu.target.device, [&] { return std::make_shared<HipDevice>(api_, host, gpu); }});
      } catch (const Error& error) {
        if (error.status() != TENON_UNAVAILABLE) {
          throw;
        }
        const std::string reason =
            text(error.what(), ": update ROCm, or set the device to vulkan or opencl");
        if (gpus_.empty() && ordinal + 1 == count) {
          fail(TENON_DEVICE_FAILED, reason);
        }
        host.log(TENON_LOG_WARNING, reason);
      }
    }
  }

 private:
  Api api_;
  std::list<Hardware> gpus_;
};

}  // namespace
}  // namespace tenon::hip

const TenonPlugin* tenon_plugin(uint32_t /*host_abi_major*/, uint32_t /*host_abi_minor*/) {
  return tenon::sdk::plugin_table<tenon::hip::HipInstance>("hip", TENON_VERSION, TENON_RANK_VENDOR);
}
