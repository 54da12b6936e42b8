#include "memory/binding.hpp"

namespace tenon::core {

Binding bind_operands(const Device& device, const Kernel& kernel, const Graph& graph,
                      const GraphRequest& request, std::span<const Region> regions,
                      const Workspace& workspace) {
  const sdk::AbiRequest abi(request.request);
  const auto at = [&](StorageId id, int64_t skipped) {
    return id == kNone ? TenonRegion{} : (regions[id] + (graph.bytes(id) == 0 ? 0 : skipped)).abi();
  };
  std::vector<TenonTensorHandle> tensors;
  for (const View& view : request.operands) {
    const Storage& storage = graph[view];
    TenonTensorHandle& tensor = tensors.emplace_back();
    tensor.size = sizeof tensor;
    tensor.value = &abi.get()->values[tensors.size() - 1];
    if (const sdk::Scheme* scheme = storage.scheme.get();
        scheme != nullptr && storage.layout == 0) {
      const int64_t block = view.offset / scheme->block;
      tensor.data = at(storage.parts[0], block * scheme->block_bytes);
      tensor.scales = at(storage.parts[1], block * sdk::type_bytes(scheme->scale_type));
      tensor.tensor_scale = at(storage.parts[2], 0);
    } else {
      tensor.data = at(view.storage, view.offset * sdk::type_bytes(storage.type));
    }
  }
  return device.bind(kernel, tensors, workspace.scratch, workspace.persistent);
}

}  // namespace tenon::core
