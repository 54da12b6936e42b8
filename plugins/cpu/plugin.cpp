// The plugin's entry point. Its one device is the host's processor.
#include <algorithm>

#include "device.hpp"
#include "processors.hpp"
#include "tenon/sdk/interpreter.hpp"
#include "tiers.hpp"

namespace tenon::cpu {
namespace {

/// A setting of 0 leaves the choice to the plugin.
int thread_count(const sdk::Host& host) {
  const int64_t wanted = host.integer_setting("threads").value_or(0);
  sdk::require(wanted >= 0, "the setting threads is ", wanted, ", and cannot be negative");
  return wanted == 0 ? usable_cores()
                     : static_cast<int>(std::min<int64_t>(wanted, usable_processors()));
}

class Instance : public sdk::Instance {
 public:
  explicit Instance(const sdk::Host& host)
      : host_(host),
        tier_(choose_tier(host.word_setting("tier"))),
        threads_(thread_count(host)),
        memory_bytes_(usable_memory_bytes()),
        name_(processor_name()),
        driver_(sdk::text("tenon-cpu ", TENON_VERSION, " ", tier_.name)) {}

  uint32_t device_count() const override { return 1; }

  TenonDeviceInfo device_info(uint32_t /*index*/) const override {
    TenonDeviceInfo info{};
    info.device_class = TENON_CLASS_CPU;
    info.name = name_.c_str();
    info.driver = driver_.c_str();
    info.pci_address = "";
    info.types = sdk::kAllElementTypes;
    info.memory_bytes = memory_bytes_;
    info.max_allocation_bytes = info.memory_bytes;
    info.max_binding_bytes = info.memory_bytes;
    sdk::Interpreter::describe(info);
    info.compute_units = threads_;
    info.matrix_shape_stride = sizeof(TenonMatrixShape);
    return info;
  }

  /// All openings share one pool, which lives as long as any of them.
  std::shared_ptr<sdk::Device> open(uint32_t /*index*/) override {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<ThreadPool> pool = pool_.lock();
    if (!pool || pool->inherited()) {
      pool = std::make_shared<ThreadPool>(threads_);
      pool_ = pool;
      if (pool->refusal()) {
        host_.log(TENON_LOG_WARNING,
                  sdk::text("computing on ", pool->started_threads(), " of ", threads_,
                            " threads, as the system refused another (", pool->refusal().message(),
                            "): raise its limit on processes, or lower the setting threads"));
      }
    }
    return std::make_shared<Device>(tier_, std::move(pool), memory_bytes_);
  }

 private:
  const sdk::Host& host_;
  Tier tier_;
  int threads_;
  uint64_t memory_bytes_;
  std::string name_;
  std::string driver_;
  std::mutex mutex_;
  std::weak_ptr<ThreadPool> pool_;
};

}  // namespace
}  // namespace tenon::cpu

const TenonPlugin* tenon_plugin(uint32_t /*host_abi_major*/, uint32_t /*host_abi_minor*/) {
  return tenon::sdk::plugin_table<tenon::cpu::Instance>("cpu", TENON_VERSION, TENON_RANK_VENDOR);
}
