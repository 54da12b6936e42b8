#include "driver/kernel.hpp"

#include <cmath>
#include <cstring>

#include "plan/cost.hpp"

namespace tenon::vulkan {
namespace {

/// A dispatch with at most so many addresses has room for what it touches.
constexpr size_t kMostAddresses = kMostArgumentBytes / sizeof(uint64_t);
/// What a compute unit could do while a dispatch starts and ends.
constexpr double kWorkOfALaunch = 1e5;

}  // namespace

PipelineKernel::PipelineKernel(Gpu& gpu, Request planned_request, Work planned)
    : WorkKernel(std::move(planned)),
      hardware(gpu.context.hardware),
      request(std::move(planned_request)) {
  gpu.context.require_alive();
  for (Dispatch& dispatch : work.dispatches) {
    pipelines.push_back(gpu.pipelines.get(Shader(dispatch, hardware.target)));
    std::string().swap(dispatch.head);
    std::string().swap(dispatch.body);
  }
}

std::shared_ptr<Binding> PipelineKernel::bind(std::span<const Tensor> operands,
                                              const Region& scratch,
                                              const Region& persistent) const {
  return std::make_shared<BoundKernel>(shared_from_this(), operands, scratch, persistent);
}

/// All of the operand or the workspace that the address lies in.
Touch BoundKernel::touch_of(const gpu::Address& address, SymbolValues symbols) const {
  const Part part = address.place.part;
  const uint64_t start = address_at({part, address.place.operand});
  if (part == Part::Scratch || part == Part::Persistent) {
    const gpu::Work& work = kernel_->work;
    return {start, start + (part == Part::Scratch ? work.scratch_bytes : work.persistent_bytes),
            address.written};
  }
  const Value& value = kernel_->request.values[address.place.operand];
  if (part == Part::TensorScale) {
    return {start, start + type_bytes(value.scheme->tensor_scale_type), address.written};
  }
  const auto [first, end] = value.byte_range(symbols, part == Part::Scales);
  return {start + first, start + end, address.written};
}

void BoundKernel::record(Recorder& recorder, SymbolValues symbols) const {
  for (size_t step = 0; step < kernel_->pipelines.size(); ++step) {
    const gpu::Dispatch& dispatch = kernel_->work.dispatches[step];
    const int64_t workgroups = dispatch.cubes(symbols);
    if (workgroups == 0) {
      continue;
    }
    require(workgroups <= UINT32_MAX, dispatch.name, " would need ", workgroups,
            " workgroups, and a launch has 2^32");
    std::array<std::byte, kMostArgumentBytes> arguments;
    std::array<Touch, kMostAddresses> touches;
    const size_t addresses = dispatch.addresses.size();
    for (size_t i = 0; i < addresses; ++i) {
      const uint64_t address = address_at(dispatch.addresses[i].place);
      std::memcpy(&arguments[i * sizeof(address)], &address, sizeof(address));
      touches[i] = touch_of(dispatch.addresses[i], symbols);
    }
    dispatch.write_numbers(symbols, arguments.data() + addresses * sizeof(uint64_t));

    // The parts of a grid need no order among themselves. One with fewer workgroups than the device
    // has compute units takes as long as one that fills it.
    const SubmissionLimit& limit = kernel_->hardware.submission;
    const double workgroup_cost =
        work_of(kernel_->request, dispatch, symbols) / static_cast<double>(workgroups);
    const auto most_workgroups = static_cast<int64_t>(std::clamp(
        std::floor(limit.work / workgroup_cost), static_cast<double>(limit.compute_units),
        static_cast<double>(kernel_->hardware.target.device.max_cubes[0])));
    for (int64_t first = 0; first < workgroups; first += most_workgroups) {
      const int64_t count = std::min(workgroups - first, most_workgroups);
      Commands& commands = recorder.room_for(
          workgroup_cost * static_cast<double>(std::max(count, limit.compute_units)) +
          kWorkOfALaunch * static_cast<double>(limit.compute_units));
      if (first == 0 || commands.count == 0) {
        commands.touch(std::span(touches).first(addresses));
      }
      commands.dispatch(kernel_->pipelines[step]->get(),
                        std::span(arguments).first(dispatch.argument_bytes()), first, count);
      ++recorder.dispatches;
    }
  }
}

Recording::Recording(Gpu& gpu, std::vector<Launch> launches)
    : gpu_(gpu), launches_(std::move(launches)) {
  gpu.context.require_alive();
  for (const Launch& launch : launches_) {
    static_cast<const BoundKernel&>(*launch.binding).record(*this, launch.symbols);
  }
  for (Commands& part : parts_) {
    part.end();
  }
}

Commands& Recording::room_for(double work) {
  if (parts_.empty() || parts_.back().work + work > gpu_.context.hardware.submission.work) {
    parts_.emplace_back(gpu_, Commands::Use::Replay).begin();
  }
  parts_.back().work += work;
  return parts_.back();
}

}  // namespace tenon::vulkan
