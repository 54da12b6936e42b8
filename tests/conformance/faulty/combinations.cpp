// Faults that no single kernel shows: they need a second binding, many calls, or much memory.
#include <algorithm>
#include <vector>

#include "fault.hpp"

namespace tenon::faulty {
namespace {

std::map<TenonBinding*, TenonKernel*> kernel_of;
std::map<TenonKernel*, TenonBinding*> latest_binding;
std::map<TenonBinding*, std::vector<int64_t>> last_symbols;
int launches_since_a_read = 0;

void keeps_one_binding_a_kernel(TenonPlugin& table) {
  table.bind = [](TenonKernel* kernel, const TenonTensorHandle* tensors, uint32_t count,
                  uint32_t stride, TenonRegion scratch, TenonRegion persistent,
                  TenonBinding** binding) {
    const TenonStatus status =
        correct().bind(kernel, tensors, count, stride, scratch, persistent, binding);
    kernel_of[*binding] = kernel;
    latest_binding[kernel] = *binding;
    return status;
  };
  table.binding_release = [](TenonBinding*) {};
  table.kernel_release = [](TenonKernel*) {};
  table.launch = [](TenonQueue* queue, TenonBinding* binding, auto... symbols) {
    return correct().launch(queue, latest_binding.at(kernel_of.at(binding)), symbols...);
  };
}

void watches_only_the_first_symbol(TenonPlugin& table) {
  table.binding_release = [](TenonBinding* binding) {
    last_symbols.erase(binding);
    correct().binding_release(binding);
  };
  table.launch = [](TenonQueue* queue, TenonBinding* binding, const int64_t* symbols,
                    uint32_t count) {
    std::vector<int64_t>& kept = last_symbols[binding];
    if (kept.empty() || kept[0] != symbols[0]) {
      kept.assign(symbols, symbols + count);
    }
    return correct().launch(queue, binding, kept.data(), count);
  };
}

void overruns_its_ring_of_launches(TenonPlugin& table) {
  table.read = [](auto... arguments) {
    launches_since_a_read = 0;
    return correct().read(arguments...);
  };
  table.launch = [](auto... arguments) -> TenonStatus {
    return ++launches_since_a_read == 257 ? TenonStatus{TENON_OK} : correct().launch(arguments...);
  };
}

void writes_one_staging_buffer(TenonPlugin& table) {
  table.write = [](TenonQueue* queue, TenonRegion target, const void* source, uint64_t bytes) {
    return correct().write(queue, target, source, std::min<uint64_t>(bytes, 16 << 20));
  };
}

void frees_no_buffer(TenonPlugin& table) {
  table.buffer_release = [](TenonBuffer*) {};
}

}  // namespace

Faults combination_faults() {
  return {{"keeps_one_binding_a_kernel", keeps_one_binding_a_kernel},
          {"watches_only_the_first_symbol", watches_only_the_first_symbol},
          {"overruns_its_ring_of_launches", overruns_its_ring_of_launches},
          {"writes_one_staging_buffer", writes_one_staging_buffer},
          {"frees_no_buffer", frees_no_buffer}};
}

}  // namespace tenon::faulty
