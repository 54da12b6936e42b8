#include "driver/probe.hpp"

#include <algorithm>

#include "driver/kernel.hpp"
#include "driver/queue.hpp"
#include "plan/instructions.hpp"

namespace tenon::opencl {
namespace {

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

}  // namespace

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

}  // namespace tenon::opencl
