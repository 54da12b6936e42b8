// A request's pipelines, the same bound to memory, and a recorded run of those.
#pragma once

#include <deque>

#include "driver/commands.hpp"

namespace tenon::vulkan {

/// What a kernel and its bindings share.
struct Steps {
  Request request;
  gpu::Work work;
  std::vector<std::shared_ptr<const Pipeline>> pipelines;
};

class PipelineKernel : public Kernel {
 public:
  PipelineKernel(Gpu& gpu, const Request& request, gpu::Work work);

  std::shared_ptr<Binding> bind(std::span<const Tensor> operands, const Region& scratch,
                                const Region& persistent) const override;

 private:
  const Hardware& hardware_;
  std::shared_ptr<const Steps> steps_;
};

/// It keeps its buffers.
class BoundKernel : public Binding {
 public:
  BoundKernel(const Hardware& hardware, std::shared_ptr<const Steps> steps,
              std::span<const Tensor> operands, Region scratch, Region persistent);

  void record(Recorder& recorder, SymbolValues symbols) const;
  bool has_persistent_memory() const { return steps_->work.persistent_bytes > 0; }

 private:
  uint64_t address_at(gpu::Place place) const;
  Touch touch_of(const gpu::Address& address, SymbolValues symbols) const;

  const Hardware& hardware_;
  std::shared_ptr<const Steps> steps_;
  std::vector<Tensor> operands_;
  Region scratch_;
  Region persistent_;
};

/// One command buffer, or several where one would run too long.
class Recording final : public Replay, private Recorder {
 public:
  Recording(Gpu& gpu, std::vector<Launch> launches);

  const std::deque<Commands>& parts() const { return parts_; }
  bool has_persistent_memory() const;

 private:
  Commands& room_for(double work) override;

  Gpu& gpu_;
  std::vector<Launch> launches_;
  std::deque<Commands> parts_;
};

}  // namespace tenon::vulkan
