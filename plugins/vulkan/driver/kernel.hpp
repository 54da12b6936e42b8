// A request's pipelines, the same bound to memory, and a recorded run of those.
#pragma once

#include <deque>

#include "driver/commands.hpp"

namespace tenon::vulkan {

class PipelineKernel : public WorkKernel, public std::enable_shared_from_this<PipelineKernel> {
 public:
  PipelineKernel(Gpu& gpu, Request planned_request, Work planned);

  std::shared_ptr<Binding> bind(std::span<const Tensor> operands, const Region& scratch,
                                const Region& persistent) const override;

  const Hardware& hardware;
  Request request;
  std::vector<std::shared_ptr<const Pipeline>> pipelines;  // of each dispatch
};

/// It keeps its kernel and its buffers.
class BoundKernel : public Binding {
 public:
  BoundKernel(std::shared_ptr<const PipelineKernel> kernel, std::span<const Tensor> operands,
              Region scratch, Region persistent)
      : kernel_(std::move(kernel)),
        operands_(operands.begin(), operands.end()),
        scratch_(std::move(scratch)),
        persistent_(std::move(persistent)) {}

  void record(Recorder& recorder, SymbolValues symbols) const;
  bool has_persistent_memory() const { return kernel_->persistent_bytes > 0; }

 private:
  uint64_t address_at(Place place) const {
    return address_of(place.find(operands_, scratch_, persistent_));
  }
  Touch touch_of(const Address& address, SymbolValues symbols) const;

  std::shared_ptr<const PipelineKernel> kernel_;
  std::vector<Tensor> operands_;
  Region scratch_;
  Region persistent_;
};

/// One command buffer, or several where one would run too long.
class Recording final : public Replay, private Recorder {
 public:
  Recording(Gpu& gpu, std::vector<Launch> launches);

  const std::deque<Commands>& parts() const { return parts_; }

  bool has_persistent_memory() const {
    return std::ranges::any_of(launches_, [](const Launch& launch) {
      return static_cast<const BoundKernel&>(*launch.binding).has_persistent_memory();
    });
  }

 private:
  Commands& room_for(double work) override;

  Gpu& gpu_;
  std::vector<Launch> launches_;
  std::deque<Commands> parts_;
};

}  // namespace tenon::vulkan
