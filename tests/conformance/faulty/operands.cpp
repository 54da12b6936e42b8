// Plugins that look for their operands in the wrong place.
#include <array>
#include <vector>

#include "fault.hpp"

namespace tenon::faulty {
namespace {

void ignores_strides(TenonPlugin& table) {
  table.prepare = [](TenonDevice* device, const TenonRequest* request, auto... rest) {
    std::vector<TenonValue> values(request->values, request->values + request->value_count);
    std::vector<std::array<TenonDim, TENON_MAX_RANK>> strides(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      int64_t stride = 1;
      for (uint32_t axis = values[i].rank; axis-- > 0;) {
        strides[i][axis] = {stride, -1};
        stride *= values[i].shape[axis].factor;
      }
      values[i].strides = strides[i].data();
    }
    TenonRequest dense = *request;
    dense.values = values.data();
    return correct().prepare(device, &dense, rest...);
  };
}

/// Keeps only the bits of each operand's offset that are in `kMask`.
template <uint64_t kMask>
void masks_offsets(TenonPlugin& table) {
  table.bind = [](TenonKernel* kernel, const TenonTensorHandle* tensors, uint32_t count,
                  auto... rest) {
    std::vector<TenonTensorHandle> moved(tensors, tensors + count);
    for (TenonTensorHandle& tensor : moved) {
      tensor.data.offset &= kMask;
    }
    return correct().bind(kernel, moved.data(), count, rest...);
  };
}

void ignores_fill_offsets(TenonPlugin& table) {
  table.fill = [](TenonQueue* queue, TenonRegion target, uint8_t value, uint64_t bytes) {
    return correct().fill(queue, {target.buffer, 0}, value, bytes);
  };
}

}  // namespace

Faults operand_faults() {
  return {{"ignores_strides", ignores_strides},
          {"ignores_offsets", masks_offsets<0>},
          {"assumes_aligned_offsets", masks_offsets<~uint64_t{15}>},
          {"ignores_fill_offsets", ignores_fill_offsets}};
}

}  // namespace tenon::faulty
