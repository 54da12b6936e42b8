// A recorded run of launches: one command buffer where the driver has them, and else kernels whose
// arguments are all set, so that each costs the host one call.
#pragma once

#include "driver/kernel.hpp"

namespace tenon::opencl {

class DeviceReplay final : public Replay {
 public:
  DeviceReplay(Context& context, std::vector<Launch> launches);

  /// Returns the event of a command buffer, which has to be kept until that is reached, or null.
  Owned<cl_event> enqueue(cl_command_queue queue) const;

 private:
  void record_commands();

  Context& context_;
  std::vector<Launch> launches_;
  std::vector<Call> calls_;
  Owned<cl_command_buffer_khr> commands_{nullptr, nullptr};
  decltype(&clEnqueueCommandBufferKHR) enqueue_commands_ = nullptr;
};

}  // namespace tenon::opencl
