// The plugin's entry point: it finds the GPUs, describes them and opens them.
#include <algorithm>
#include <cstring>
#include <deque>

#include "driver/allocator.hpp"
#include "driver/kernel.hpp"
#include "driver/pinned_buffer.hpp"
#include "plan/packing.hpp"
#include "tenon/sdk/pinning.hpp"

namespace tenon::cuda {
namespace {

/// A GPU's temperature, from NVML. The library is opened when it is first asked.
class Thermometer {
 public:
  explicit Thermometer(std::string pci_address) : pci_address_(std::move(pci_address)) {}

  /// Throws TENON_UNAVAILABLE without NVML or a sensor.
  double celsius() {
    constexpr int kSuccess = 0;
    constexpr int kChipSensor = 0;
    std::call_once(opened_, [&] {
      const sdk::Library nvml = open_library("libnvidia-ml.so.1");
      if (!nvml.is_open()) {
        return;
      }
      auto* start = nvml.find<int()>("nvmlInit_v2");
      auto* find = nvml.find<int(const char*, void**)>("nvmlDeviceGetHandleByPciBusId_v2");
      if (start != nullptr && find != nullptr && start() == kSuccess &&
          find(pci_address_.c_str(), &device_) == kSuccess) {
        read_ = nvml.find<int(void*, int, unsigned*)>("nvmlDeviceGetTemperature");
      }
    });
    unsigned degrees = 0;
    if (read_ == nullptr || read_(device_, kChipSensor, &degrees) != kSuccess) {
      sdk::fail(TENON_UNAVAILABLE, "NVML gives no temperature for the GPU at ", pci_address_);
    }
    return degrees;
  }

 private:
  std::string pci_address_;
  std::once_flag opened_;
  void* device_ = nullptr;
  int (*read_)(void* device, int sensor, unsigned* celsius) = nullptr;
};

class Gpu : public PlanningDevice, public sdk::Pinning {
 public:
  Gpu(Context& context, std::string pci_address)
      : context_(context), thermometer_(std::move(pci_address)) {}
  ~Gpu() override {
    context_.clean_up([this] { context_.allocator().reclaim(); });
  }

  std::shared_ptr<Buffer> allocate(uint64_t bytes) override {
    return std::make_shared<DeviceBuffer>(context_, bytes);
  }
  std::shared_ptr<Buffer> allocate_pinned(uint64_t bytes) override {
    return std::make_shared<PinnedBuffer>(context_, bytes);
  }
  std::shared_ptr<Queue> create_queue() override { return make_queue(context_); }
  const Target& target() const override { return context_.target; }
  std::shared_ptr<Kernel> load(const Request& /*request*/, Work work) override {
    return std::make_shared<DeviceKernel>(context_, std::move(work));
  }
  Extensions extensions() const override {
    return {.replay = true,
            .packing = true,
            .timestamps = true,
            .faults = true,
            .estimates = true,
            .temperature = true,
            .external = true,
            .memory = true};
  }
  uint64_t free_bytes() override {
    const Current current(context_);
    return context_.allocator().free_bytes();
  }
  std::shared_ptr<Buffer> wrap_memory(void* address, uint64_t /*bytes*/) override {
    return std::make_shared<DeviceBuffer>(context_, address);
  }
  std::shared_ptr<Queue> wrap_stream(void* stream) override {
    return make_queue(context_, static_cast<CUstream>(stream));
  }
  double temperature() override { return thermometer_.celsius(); }
  std::shared_ptr<Replay> record(std::vector<Launch> launches) override {
    return std::make_shared<Graph>(context_, launches);
  }
  Layout choose_layout(std::span<const Use> uses) override { return cuda::choose_layout(uses); }

 private:
  Context& context_;
  Thermometer thermometer_;
};

/// The highest tier that the setting "tier" allows.
Tier highest_tier(const Host& host) {
  const std::string wanted = host.word_setting("tier").value_or("sm_90");
  for (const Tier tier : {kTuring, kAmpere, kHopper}) {
    if (wanted == text("sm_", tier) || wanted == text(tier)) {
      return tier;
    }
  }
  fail(TENON_INVALID_ARGUMENT, "the setting tier is \"", wanted, "\": use sm_75, sm_80 or sm_90");
}

/// A GPU that the driver has, with the text that its TenonDeviceInfo points at.
struct Found {
  CUdevice device = 0;
  Target target{kTuring, 1};
  std::array<char, 256> name{};
  std::array<char, 32> pci_address{};
  std::string driver;
  std::optional<Context> context;  // from its first opening on
};

class CudaInstance : public DeviceList {
 public:
  explicit CudaInstance(const Host& host) : host_(host), driver_(Driver::open()) {
    const Tier highest = highest_tier(host);
    int count = 0;
    driver_.check_query(driver_.device_count(&count), "the number of GPUs");
    if (count == 0) {
      fail(TENON_UNAVAILABLE, "the NVIDIA driver has no GPU: check that nvidia-smi shows one");
    }
    // A GPU that cannot be used leaves the others usable.
    std::string unused;
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      Found& gpu = found_.emplace_back();
      try {
        identify(gpu, ordinal);
        describe(gpu, highest);
        devices.push_back({info_of(gpu, ordinal), [&] { return open_gpu(gpu); }});
      } catch (const Error& error) {
        unused += text(unused.empty() ? "" : "; ", "GPU ", ordinal, " (", gpu.name.data(), " at ",
                       gpu.pci_address.data(), "): ", error.what());
        found_.pop_back();
      }
    }
    if (found_.empty()) {
      fail(TENON_DEVICE_FAILED, "it cannot use ", unused);
    }
    if (!unused.empty()) {
      host.log(TENON_LOG_WARNING, "it does not use " + unused);
    }
  }

 private:
  void identify(Found& gpu, int ordinal) const {
    driver_.check_query(driver_.device_at(&gpu.device, ordinal), "a GPU");
    driver_.device_name(gpu.name.data(), static_cast<int>(gpu.name.size()) - 1, gpu.device);
    driver_.device_pci_address(gpu.pci_address.data(), static_cast<int>(gpu.pci_address.size()) - 1,
                               gpu.device);
    std::ranges::copy(in_lower_case(gpu.pci_address.data()), gpu.pci_address.begin());
  }

  void describe(Found& gpu, Tier highest) {
    const auto ask = [&](CUdevice_attribute what) { return driver_.attribute(gpu.device, what); };
    const int actual = ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                       ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    if (actual < kTuring) {
      fail(TENON_UNAVAILABLE, "it is sm_", actual,
           ", and the plugin needs Turing (sm_75) or later: ",
           "set the device to vulkan or opencl, which serve older GPUs");
    }
    if (!compiler_) {
      compiler_.emplace(driver_.version / 1000);
    }
    // Hopper's own instructions exist on no later GPU.
    const Tier own = actual == kHopper ? kHopper : actual >= kAmpere ? kAmpere : kTuring;
    gpu.target = Target(std::min(own, highest), ask(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
    gpu.target.architecture = actual;
    if (own <= highest) {
      gpu.target.device.shared_memory_bytes =
          ask(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    }
    gpu.driver = text("CUDA ", driver_.version / 1000, ".", driver_.version % 1000 / 10, ", ",
                      compiler_->version(), ", sm_", gpu.target.tier, " kernels");
  }

  TenonDeviceInfo info_of(const Found& gpu, int ordinal) const {
    size_t memory = 0;
    CUuuid uuid{};
    driver_.check_query(driver_.device_memory(&memory, gpu.device), "a GPU's memory");
    driver_.device_uuid(&uuid, gpu.device);  // zeros stand for an unknown one
    const bool integrated = driver_.attribute(gpu.device, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0;

    TenonDeviceInfo info = gpu.target.device;
    info.device_class = integrated ? TENON_CLASS_INTEGRATED : TENON_CLASS_DISCRETE;
    info.name = gpu.name.data();
    info.native_number = ordinal;
    info.driver = gpu.driver.c_str();
    std::memcpy(info.uuid, uuid.bytes, sizeof(info.uuid));
    info.pci_address = gpu.pci_address.data();
    info.memory_bytes = info.max_allocation_bytes = info.max_binding_bytes = memory;
    return info;
  }

  std::shared_ptr<Device> open_gpu(Found& gpu) {
    if (!gpu.context) {
      gpu.context.emplace(driver_, *compiler_, host_, gpu.device, gpu.target);
    }
    return std::make_shared<Gpu>(*gpu.context, gpu.pci_address.data());
  }

  const Host& host_;
  Driver driver_;
  std::optional<Compiler> compiler_;  // once there is a GPU to use it for
  std::deque<Found> found_;
};

}  // namespace
}  // namespace tenon::cuda

const TenonPlugin* tenon_plugin(uint32_t /*host_abi_major*/, uint32_t /*host_abi_minor*/) {
  return tenon::sdk::plugin_table<tenon::cuda::CudaInstance>("cuda", TENON_VERSION,
                                                             TENON_RANK_VENDOR);
}
