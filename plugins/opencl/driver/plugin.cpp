// The OpenCL plugin's instance, its devices and its entry point.
#include "driver/probe.hpp"
#include "driver/queue.hpp"
#include "driver/replay.hpp"

namespace tenon::opencl {
namespace {

/// The parameters for up to so many operands, and as many symbols, fit in what the full profile
/// grants a kernel. The embedded profile grants less.
constexpr size_t kFewOperands = 8;
constexpr size_t kFullProfileParameterBytes = 1024;

class OpenClDevice final : public PlanningDevice {
 public:
  OpenClDevice(const Api& api, const Host& host, const Hardware& hardware, bool packs)
      : context_(api, host, hardware),
        target_(hardware.info(), working_tier(context_)),
        packs_(packs) {
    target_.most_parameter_bytes = hardware.parameter_bytes;
  }

  std::shared_ptr<Buffer> allocate(uint64_t bytes) override {
    return std::make_shared<DeviceBuffer>(context_, bytes);
  }
  std::shared_ptr<Queue> create_queue() override { return make_queue(context_); }
  const Target& target() const override { return target_; }
  bool may_have_too_many_arguments(const Request& request) const override {
    return std::max(request.operand_count(), request.symbols.size()) > kFewOperands ||
           target_.most_parameter_bytes < kFullProfileParameterBytes;
  }
  std::shared_ptr<Kernel> load(const Request& /*request*/, Work work) override {
    return std::make_shared<DeviceKernel>(context_, std::move(work), target_.tier);
  }

  Extensions extensions() const override {
    return {
        .replay = true, .packing = packs_, .timestamps = true, .faults = true, .estimates = true};
  }

  std::shared_ptr<Replay> record(std::vector<Launch> launches) override {
    return std::make_shared<DeviceReplay>(context_, std::move(launches));
  }

 private:
  Context context_;
  OpenClTarget target_;
  bool packs_;
};

class OpenClInstance final : public DeviceList {
 public:
  explicit OpenClInstance(const Host& host) : settings_{host} {
    // Some drivers set themselves up on the first query, and not safely for threads.
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    found_ = find_hardware(api_, host, settings_);
    for (const Hardware& hardware : found_) {
      devices.push_back({hardware.info(), [&] {
                           return std::make_shared<OpenClDevice>(api_, host, hardware,
                                                                 settings_.allows("packing"));
                         }});
    }
  }

 private:
  Settings settings_;
  Api api_ = Api::load();
  std::vector<Hardware> found_;
};

}  // namespace
}  // namespace tenon::opencl

const TenonPlugin* tenon_plugin(uint32_t /*host_abi_major*/, uint32_t /*host_abi_minor*/) {
  return tenon::sdk::plugin_table<tenon::opencl::OpenClInstance>("opencl", TENON_VERSION,
                                                                 TENON_RANK_OPENCL);
}
