// Dispatches on the device: loaded, bound to memory, and launched one by one or as a graph.
#pragma once

#include <future>
#include <utility>

#include "driver/context.hpp"

namespace tenon::cuda {

/// A dispatch's places in device memory: those of its tensor maps, and then its addresses.
using Addresses = std::vector<int64_t>;

struct LoadedDispatch {
  /// Declines if the CTA's shared memory, with what the source itself declares, is too much.
  LoadedDispatch(Context& context, Dispatch planned);

  Addresses find(std::span<const Tensor> operands, const Region& scratch = {},
                 const Region& persistent = {}) const;
  /// With `overlaps` it may start before the stream's last kernel has ended. False if it had
  /// nothing to compute.
  bool launch(Context& context, const Addresses& addresses, SymbolValues symbols, CUstream stream,
              bool overlaps) const;

  std::shared_ptr<const Module> code;
  CUfunction function;
  Dispatch dispatch;  // without its source
};

struct DeviceBinding : Binding {
  std::vector<std::pair<const LoadedDispatch&, Addresses>> calls;
};

class DeviceKernel : public WorkKernel {
 public:
  DeviceKernel(Context& context, Work planned) : WorkKernel(std::move(planned)) {
    std::vector<Dispatch> all = std::exchange(work.dispatches, {});
    if (all.empty()) {
      return;
    }
    // The last one does the work and takes longest to compile, so the others compile beside it.
    const auto load_others = [&] {
      for (Dispatch& dispatch : std::span(all).first(all.size() - 1)) {
        loaded_.emplace_back(context, std::move(dispatch));
      }
    };
    const auto policy =
        all.size() > 1 ? std::launch::async | std::launch::deferred : std::launch::deferred;
    std::future<void> others = std::async(policy, load_others);
    LoadedDispatch last(context, std::move(all.back()));
    others.get();
    loaded_.push_back(std::move(last));
  }

  std::shared_ptr<Binding> bind(std::span<const Tensor> operands, const Region& scratch,
                                const Region& persistent) const override {
    auto binding = std::make_shared<DeviceBinding>();
    for (const LoadedDispatch& each : loaded_) {
      binding->calls.emplace_back(each, each.find(operands, scratch, persistent));
    }
    return binding;
  }

 private:
  std::vector<LoadedDispatch> loaded_;
};

/// A CUDA graph. On Hopper each of its kernels may start before the one before it has ended.
class Graph : public Replay {
 public:
  Graph(Context& context, const std::vector<Launch>& launches);

  void launch(CUstream stream) const {
    context_.check(context_.driver.launch_graph(instance_.get(), stream), "launching a graph");
  }

 private:
  Context& context_;
  Owned<CUgraphExec, &Driver::destroy_graph_instance> instance_;
};

}  // namespace tenon::cuda
