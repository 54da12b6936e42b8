#include "driver/replay.hpp"

namespace tenon::opencl {
namespace {

/// A driver may hold kernels back until a flush, and the device would idle while the host enqueues.
constexpr size_t kFirstFlush = 8;

}  // namespace

DeviceReplay::DeviceReplay(Context& context, std::vector<Launch> launches)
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

void DeviceReplay::record_commands() {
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

Owned<cl_event> DeviceReplay::enqueue(cl_command_queue queue) const {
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

}  // namespace tenon::opencl
