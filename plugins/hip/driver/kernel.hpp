// Loaded work, its bindings, and runs of those as graphs.
#pragma once

#include "driver/context.hpp"

namespace tenon::hip {

class DeviceKernel final : public WorkKernel {
 public:
  DeviceKernel(Context& context, Work planned);

  std::shared_ptr<Binding> bind(std::span<const Tensor> operands, const Region& scratch,
                                const Region& persistent) const override;

 private:
  std::vector<std::shared_ptr<const Module>> modules_;  // of each dispatch
};

class DeviceBinding final : public Binding {
 public:
  struct Call {
    const Dispatch& dispatch;
    hipFunction_t function;
    std::vector<std::byte*> addresses;
  };

  /// Returns how many kernels it has launched. HIP copies their arguments.
  int launch(Context& context, hipStream_t stream, SymbolValues symbols) const;

  std::vector<Call> calls;
};

/// Captured from a stream, which is the way that takes a module's kernels on both platforms.
class Graph final : public Replay {
 public:
  Graph(Context& context, std::span<const Launch> launches);

  void launch(Context& context, hipStream_t stream) const;

 private:
  Owned<hipGraph_t> graph_;
  Owned<hipGraphExec_t> instance_;  // none if there is nothing to run
};

}  // namespace tenon::hip
