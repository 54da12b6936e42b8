// Not a wrong result, but a broken rule all the same: it prints each kernel that it prepares, and
// the device kernels of each launch, so that tests can count them.
#include <cstdio>
#include <mutex>

#include "fault.hpp"

namespace tenon::faulty {
namespace {

std::mutex mutex;
std::map<const void*, uint32_t> dispatches;  // of each kernel and binding

void counts(TenonPlugin& table) {
  table.prepare = [](TenonDevice* device, const TenonRequest* request, const char* candidate,
                     const int64_t* schedule, uint32_t axis_count, TenonKernel** kernel,
                     TenonKernelInfo* info) {
    const TenonStatus status =
        correct().prepare(device, request, candidate, schedule, axis_count, kernel, info);
    const std::scoped_lock lock(mutex);
    dispatches[*kernel] = info->dispatch_count;
    std::fprintf(stderr, "prepares %s\n", candidate);
    return status;
  };
  table.bind = [](TenonKernel* kernel, const TenonTensorHandle* tensors, uint32_t count,
                  uint32_t stride, TenonRegion scratch, TenonRegion persistent,
                  TenonBinding** binding) {
    const TenonStatus status =
        correct().bind(kernel, tensors, count, stride, scratch, persistent, binding);
    const std::scoped_lock lock(mutex);
    dispatches[*binding] = dispatches[kernel];
    return status;
  };
  table.launch = [](TenonQueue* queue, TenonBinding* binding, auto... rest) {
    const std::scoped_lock lock(mutex);
    std::fprintf(stderr, "launches %u\n", dispatches[binding]);
    return correct().launch(queue, binding, rest...);
  };
}

}  // namespace

Faults counting_faults() { return {{"counts", counts}}; }

}  // namespace tenon::faulty
