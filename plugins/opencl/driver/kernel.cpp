#include "driver/kernel.hpp"

#include <algorithm>
#include <cstring>

namespace tenon::opencl {
namespace {

/// A kernel may build and yet need more registers or local memory than its work-group can have.
void check_resources(const Context& context, const Dispatch& dispatch, cl_program program) {
  const Hardware& hardware = context.hardware;
  const Call call(context, dispatch, program, {});
  const auto ask = context.api.clGetKernelWorkGroupInfo;
  const auto work_items =
      query<size_t>(ask, call.kernel(), hardware.device, CL_KERNEL_WORK_GROUP_SIZE);
  const auto bytes = query<cl_ulong>(ask, call.kernel(), hardware.device, CL_KERNEL_LOCAL_MEM_SIZE);
  if ((work_items < call.local_size[0] && !hardware.understates_work_group_size) ||
      bytes > hardware.limits.shared_memory_bytes) {
    fail(TENON_COMPILE_FAILED, dispatch.name, " was built for at most ", work_items,
         " work-items and with ", bytes, " bytes of local memory. It needs ", call.local_size[0],
         " work-items, and ", hardware.name, " has ", hardware.limits.shared_memory_bytes,
         " bytes");
  }
}

}  // namespace

Call::Call(const Context& context, const Dispatch& dispatch, cl_program program,
           std::span<const Region> regions)
    : local_size{static_cast<size_t>(dispatch.units), 1},
      api_(context.api),
      dispatch_(dispatch),
      most_work_groups_(
          std::min<int64_t>(context.hardware.most_global_size / dispatch.units, INT32_MAX)),
      passed_(struct_bytes(dispatch)) {
  cl_int code = CL_SUCCESS;
  kernel_ = {api_.clCreateKernel(program, entry_name(dispatch).c_str(), &code),
             api_.clReleaseKernel};
  Context::check(code, "creating a kernel");
  for (cl_uint i = 0; i < regions.size(); ++i) {
    cl_mem memory = DeviceBuffer::of(regions[i]);
    Context::check(api_.clSetKernelArg(kernel(), i, sizeof(cl_mem), &memory), "binding a buffer");
    const uint64_t offset = DeviceBuffer::offset_of(regions[i]);
    std::memcpy(&passed_[i * sizeof(offset)], &offset, sizeof(offset));
  }
}

void Call::set(SymbolValues symbols) {
  const auto buffers = static_cast<cl_uint>(dispatch_.addresses.size());
  dispatch_.write_numbers(symbols, passed_.data() + buffers * sizeof(uint64_t));
  Context::check(api_.clSetKernelArg(kernel(), buffers, passed_.size(), passed_.data()),
                 "setting a kernel's sizes");
  const int64_t work_groups = dispatch_.cubes(symbols);
  // Only programs look at a second axis.
  require(work_groups <= most_work_groups_ || dispatch_.name == "program", dispatch_.name,
          " would need ", work_groups, " work-groups, and the device runs ", most_work_groups_);
  const int64_t rows = divide_up(std::max<int64_t>(work_groups, 1), most_work_groups_);
  grid_size = {static_cast<size_t>(divide_up(work_groups, rows)) * local_size[0],
               static_cast<size_t>(rows)};
}

cl_int Call::enqueue(cl_command_queue queue) const {
  return grid_size[0] == 0
             ? CL_SUCCESS
             : api_.clEnqueueNDRangeKernel(queue, kernel(), axes(), nullptr, grid_size.data(),
                                           local_size.data(), 0, nullptr, nullptr);
}

DeviceKernel::DeviceKernel(Context& owner, Work planned, const Tier& tier)
    : WorkKernel(std::move(planned)), context(owner) {
  for (const Dispatch& dispatch : work.dispatches) {
    programs.push_back(owner.program(dispatch.name, whole_source(dispatch), tier));
    check_resources(owner, dispatch, programs.back().get());
  }
}

std::shared_ptr<Binding> DeviceKernel::bind(std::span<const Tensor> operands, const Region& scratch,
                                            const Region& persistent) const {
  std::vector<std::vector<Region>> regions;
  for (const Dispatch& dispatch : work.dispatches) {
    regions.emplace_back();
    for (const Address& address : dispatch.addresses) {
      regions.back().push_back(address.place.find(operands, scratch, persistent));
    }
  }
  return std::make_shared<DeviceBinding>(shared_from_this(), std::move(regions));
}

std::vector<Call> DeviceBinding::make_calls() const {
  std::vector<Call> calls;
  for (size_t i = 0; i < regions_.size(); ++i) {
    calls.emplace_back(kernel_->context, kernel_->work.dispatches[i], kernel_->programs[i].get(),
                       regions_[i]);
  }
  return calls;
}

std::span<const Call> DeviceBinding::calls_for(SymbolValues symbols) {
  if (!set_ || !std::ranges::equal(symbols, symbols_)) {
    set_ = false;
    for (Call& call : calls_) {
      call.set(symbols);
    }
    symbols_.assign(symbols.begin(), symbols.end());
    set_ = true;
  }
  return calls_;
}

}  // namespace tenon::opencl
