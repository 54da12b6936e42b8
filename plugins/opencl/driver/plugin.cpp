// The OpenCL plugin's instance, its devices and its entry point.
#include <algorithm>

#include "driver/kernel.hpp"
#include "plan/instructions.hpp"

namespace tenon::opencl {
namespace {

/// The parameters for up to so many operands, and as many symbols, fit in what the full profile
/// grants a kernel. The embedded profile grants less.
constexpr size_t kFewOperands = 8;
constexpr size_t kFullProfileParameterBytes = 1024;

/// Whether some optional instructions really work.
bool works(Context& context, const Tier& tier, Probe probe, std::string_view name) {
  std::string cause = "they give wrong results";
  try {
    const auto kernel = std::make_shared<DeviceKernel>(
        context, probe_work(OpenClTarget(context.hardware.limits, tier), probe), tier);
    const Region scratch{std::make_shared<DeviceBuffer>(context, kernel->scratch_bytes)};
    const std::shared_ptr<Binding> binding = kernel->bind({}, scratch, {});
    const std::shared_ptr<Queue> queue = make_queue(context);
    std::vector<std::byte> verdicts(kernel->work.dispatches[0].units);
    queue->fill(scratch, 0, verdicts.size());
    queue->launch(binding, {});
    queue->read(verdicts, scratch);
    if (std::ranges::count(verdicts, std::byte{1}) == std::ssize(verdicts)) {
      context.host.log(TENON_LOG_DEBUG, text(context.hardware.name, " has ", name));
      return true;
    }
  } catch (const Error& error) {
    if (error.status() != TENON_COMPILE_FAILED && error.status() != TENON_DECLINED) {
      throw;
    }
    cause = error.what();
  }
  context.host.log(TENON_LOG_INFO,
                   text(context.hardware.name, " goes without ", name, ": ", cause));
  return false;
}

/// The hardware's tier, without whatever does not compile or gives a wrong result. Each loss is
/// logged with its cause.
Tier working_tier(Context& context) {
  Tier tier = context.hardware.tier;
  if (tier.sub_groups != SubGroups::None && !works(context, tier, Probe::SubGroups, "planes")) {
    tier.sub_groups = SubGroups::None;
    tier.sub_group_size = 1;
    tier.requires_width = tier.sub_group_votes = false;
  }
  for (const Dot dot : context.hardware.dots) {
    tier.dot = dot;
    if (works(context, tier, Probe::Dot, "integer dot products")) {
      break;
    }
    tier.dot = Dot::None;
  }
  if (tier.matrices != Matrices::None &&
      !(works(context, tier, Probe::F16Matrices, "f16 matrices") &&
        works(context, tier, Probe::Bf16Matrices, "bf16 matrices"))) {
    tier.matrices = Matrices::None;
  }
  return tier;
}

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
