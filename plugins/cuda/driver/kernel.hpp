// Programs on the device: loaded, bound to memory, and launched one by one or as a graph.
#pragma once

#include "driver/context.hpp"

namespace tenon::cuda {

struct LoadedDispatch {
  /// Declines if the CTA's shared memory, with what the source itself declares, is too much.
  LoadedDispatch(Context& context, Dispatch planned);

  /// With `overlaps` it may start before the stream's last kernel has ended. False if it had
  /// nothing to compute.
  bool launch(Context& context, const Frame& frame, CUstream stream, bool overlaps) const;

  std::shared_ptr<const Module> code;
  CUfunction function;
  Dispatch dispatch;  // without its source
};

using Dispatches = std::shared_ptr<const std::vector<LoadedDispatch>>;

class DeviceKernel : public Kernel {
 public:
  DeviceKernel(Context& context, Program program);

  std::shared_ptr<Binding> bind(std::span<const Tensor> operands, const Region& scratch,
                                const Region& persistent) const override;

 private:
  Dispatches dispatches_;
};

struct DeviceBinding : Binding {
  Frame frame(SymbolValues symbols) const { return {symbols, operands, scratch, persistent}; }

  Dispatches dispatches;
  std::vector<Addresses> operands;
  int64_t scratch = 0;
  int64_t persistent = 0;
};

/// A CUDA graph. On Hopper each of its kernels may start before the one before it has ended.
class Graph : public Replay {
 public:
  Graph(Context& context, const std::vector<Launch>& launches);

  void launch(CUstream stream) const;

 private:
  Context& context_;
  Owned<CUgraphExec, &Driver::destroy_graph_instance> instance_;
};

}  // namespace tenon::cuda
