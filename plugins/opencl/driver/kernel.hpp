// Compiled work, its bindings, and recorded runs of those.
#pragma once

#include "driver/context.hpp"

namespace tenon::opencl {

/// One dispatch, as an OpenCL kernel of its own that holds its arguments between launches.
class Call {
 public:
  Call(const Context& context, const Dispatch& dispatch, cl_program program,
       std::span<const Region> regions);

  /// Sets the arguments that depend on the symbols.
  void set(SymbolValues symbols);
  cl_int enqueue(cl_command_queue queue) const;

  cl_kernel kernel() const { return kernel_.get(); }

  cl_uint axes() const { return grid_size[1] > 1 ? 2 : 1; }

  std::array<size_t, 2> local_size;
  std::array<size_t, 2> grid_size{};  // in work-items; with 0 there is nothing to run

 private:
  const Api& api_;
  const Dispatch& dispatch_;
  int64_t most_work_groups_;  // along one axis
  Owned<cl_kernel> kernel_{nullptr, nullptr};
  std::vector<std::byte> passed_;
};

class DeviceKernel final : public WorkKernel, public std::enable_shared_from_this<DeviceKernel> {
 public:
  DeviceKernel(Context& owner, Work planned, const Tier& tier);

  std::shared_ptr<Binding> bind(std::span<const Tensor> operands, const Region& scratch,
                                const Region& persistent) const override;

  const Context& context;
  std::vector<Program> programs;
};

class DeviceBinding final : public Binding {
 public:
  DeviceBinding(std::shared_ptr<const DeviceKernel> kernel,
                std::vector<std::vector<Region>> regions)
      : kernel_(std::move(kernel)), regions_(std::move(regions)), calls_(make_calls()) {
    symbols_.reserve(TENON_MAX_RANK);
  }

  /// New calls, whose symbols are not set. They are valid as long as the binding.
  std::vector<Call> make_calls() const;
  /// The binding's own calls. Arguments are set only if the symbols differ from the last ones.
  std::span<const Call> calls_for(SymbolValues symbols);

 private:
  std::shared_ptr<const DeviceKernel> kernel_;
  std::vector<std::vector<Region>> regions_;  // for each address of each dispatch
  std::vector<Call> calls_;
  std::vector<int64_t> symbols_;
  bool set_ = false;
};

/// A recorded run of launches: one command buffer where the driver has them, and else kernels whose
/// arguments are all set, so that each costs the host one call.
class DeviceReplay final : public Replay {
 public:
  DeviceReplay(Context& context, std::vector<Launch> launches)
      : context_(context), launches_(std::move(launches)) {
    for (const Launch& launch : launches_) {
      for (Call& call : static_cast<const DeviceBinding&>(*launch.binding).make_calls()) {
        call.set(launch.symbols);
        if (call.grid_size[0] > 0) {
          calls_.push_back(std::move(call));
        }
      }
    }
    if (context.hardware.command_buffers && !calls_.empty()) {
      record_commands();
    }
  }

  /// Returns the event of a command buffer, which has to be kept until that is reached, or null.
  Owned<cl_event> enqueue(cl_command_queue queue) const {
    const Api& api = context_.api;
    cl_event event = nullptr;
    // A driver may refuse a buffer that is still pending, or another queue than it was recorded on.
    if (!commands_ ||
        enqueue_commands_(1, &queue, commands_.get(), 0, nullptr, &event) != CL_SUCCESS) {
      event = nullptr;
      for (size_t i = 0; i < calls_.size(); ++i) {
        context_.check_launch(calls_[i].enqueue(queue), queue, i > 0);
        if (i >= kFirstFlush && std::has_single_bit(i)) {
          context_.check_launch(api.clFlush(queue), queue, true);
        }
      }
    }
    Owned<cl_event> owned(event, api.clReleaseEvent);
    context_.check_launch(api.clFlush(queue), queue, !calls_.empty());
    return owned;
  }

 private:
  /// A driver may hold kernels back until a flush, and the device would idle while the host
  /// enqueues.
  static constexpr size_t kFirstFlush = 8;

  void record_commands() {
#define TENON_EXTENSION_FUNCTION(name) \
  reinterpret_cast<decltype(&::name)>( \
      context_.api.clGetExtensionFunctionAddressForPlatform(context_.hardware.platform, #name))
    const auto create = TENON_EXTENSION_FUNCTION(clCreateCommandBufferKHR);
    const auto release = TENON_EXTENSION_FUNCTION(clReleaseCommandBufferKHR);
    const auto add_kernel = TENON_EXTENSION_FUNCTION(clCommandNDRangeKernelKHR);
    const auto finalize = TENON_EXTENSION_FUNCTION(clFinalizeCommandBufferKHR);
    enqueue_commands_ = TENON_EXTENSION_FUNCTION(clEnqueueCommandBufferKHR);
#undef TENON_EXTENSION_FUNCTION
    if (!create || !release || !add_kernel || !finalize || !enqueue_commands_) {
      return;
    }
    cl_command_queue queue = context_.own_queue();
    cl_int code = CL_SUCCESS;
    commands_ = {create(1, &queue, nullptr, &code), release};
    // Early versions of the extension order commands only by their sync points.
    cl_sync_point_khr last = 0;
    for (size_t i = 0; i < calls_.size() && code == CL_SUCCESS; ++i) {
      const cl_sync_point_khr earlier = last;
      code = add_kernel(commands_.get(), nullptr, nullptr, calls_[i].kernel(), calls_[i].axes(),
                        nullptr, calls_[i].grid_size.data(), calls_[i].local_size.data(),
                        i > 0 ? 1 : 0, i > 0 ? &earlier : nullptr, &last, nullptr);
    }
    code = code == CL_SUCCESS ? finalize(commands_.get()) : code;
    if (code != CL_SUCCESS) {
      commands_.reset();
      context_.host.log(TENON_LOG_DEBUG, text("no command buffer: ", error_name(code)));
    }
  }

  Context& context_;
  std::vector<Launch> launches_;
  std::vector<Call> calls_;
  Owned<cl_command_buffer_khr> commands_{nullptr, nullptr};
  decltype(&clEnqueueCommandBufferKHR) enqueue_commands_ = nullptr;
};

}  // namespace tenon::opencl
