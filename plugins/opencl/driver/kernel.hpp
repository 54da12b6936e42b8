// Compiled work, and its bindings.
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
                std::vector<std::vector<Region>> regions);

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

}  // namespace tenon::opencl
