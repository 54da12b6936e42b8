// Loaded work, its bindings, and runs of those as graphs.
#pragma once

#include "driver/context.hpp"

namespace tenon::hip {

class DeviceBinding final : public Binding {
 public:
  struct Call {
    const Dispatch& dispatch;
    hipFunction_t function;
    std::vector<std::byte*> addresses;
  };

  /// Returns how many kernels it has launched. HIP copies their arguments.
  int launch(Context& context, hipStream_t stream, SymbolValues symbols) const {
    int launched = 0;
    for (const Call& call : calls) {
      Arguments arguments(call.dispatch, call.addresses, symbols);
      if (arguments.workgroups > 0) {
        void* parameter = &arguments;
        context.launch("launching a kernel", context.api.hipModuleLaunchKernel, call.function,
                       std::min(arguments.workgroups, kGridWidth),
                       divide_up(arguments.workgroups, kGridWidth), 1, call.dispatch.units, 1, 1, 0,
                       stream, &parameter, nullptr);
        ++launched;
      }
    }
    return launched;
  }

  std::vector<Call> calls;
};

class DeviceKernel final : public WorkKernel {
 public:
  DeviceKernel(Context& context, Work planned) : WorkKernel(std::move(planned)) {
    for (const Dispatch& dispatch : work.dispatches) {
      modules_.push_back(context.module_for(dispatch));
    }
  }

  std::shared_ptr<Binding> bind(std::span<const Tensor> operands, const Region& scratch,
                                const Region& persistent) const override {
    auto binding = std::make_shared<DeviceBinding>();
    for (size_t i = 0; i < modules_.size(); ++i) {
      binding->calls.push_back({work.dispatches[i], modules_[i]->function, {}});
      for (const Address& address : work.dispatches[i].addresses) {
        binding->calls[i].addresses.push_back(
            DeviceBuffer::address(address.place.find(operands, scratch, persistent)));
      }
    }
    return binding;
  }

 private:
  std::vector<std::shared_ptr<const Module>> modules_;  // of each dispatch
};

/// Captured from a stream, which is the way that takes a module's kernels on both platforms.
class Graph final : public Replay {
 public:
  Graph(Context& context, std::span<const Launch> launches) {
    const Api& api = context.api;
    const Owned<hipStream_t> stream = context.create_stream();
    const std::scoped_lock lock(Context::capturing());
    context.call("starting a capture", api.hipStreamBeginCapture, stream.get(),
                 hipStreamCaptureModeRelaxed);
    int launched = 0;
    hipGraph_t graph = nullptr;
    try {
      for (const Launch& each : launches) {
        launched += static_cast<const DeviceBinding&>(*each.binding)
                        .launch(context, stream.get(), each.symbols);
      }
    } catch (...) {
      if (context.attempt(api.hipStreamEndCapture, stream.get(), &graph) == hipSuccess) {
        graph_ = context.own(graph, api.hipGraphDestroy);
      }
      throw;
    }
    // A capture must end, even if another thread has seen the GPU fail since it began.
    context.check(context.attempt(api.hipStreamEndCapture, stream.get(), &graph),
                  "ending a capture");
    graph_ = context.own(graph, api.hipGraphDestroy);
    if (launched > 0) {
      instance_ = context.create("instantiating a graph", api.hipGraphExecDestroy,
                                 api.hipGraphInstantiateWithFlags, graph, 0);
    }
  }

  void launch(Context& context, hipStream_t stream) const {
    if (instance_) {
      context.launch("launching a graph", context.api.hipGraphLaunch, instance_.get(), stream);
    }
  }

 private:
  Owned<hipGraph_t> graph_;
  Owned<hipGraphExec_t> instance_;  // none if there is nothing to run
};

}  // namespace tenon::hip
