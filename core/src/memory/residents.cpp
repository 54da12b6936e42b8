#include "memory/residents.hpp"

#include <algorithm>
#include <cstring>
#include <list>

#include "graph/request.hpp"
#include "tenon/abi/program.h"

namespace tenon::core {
namespace {

struct Use {
  Node* node;
  View* view;
};

/// The view that all uses share, if it is the whole constant or the transpose of a plain matrix.
std::optional<View> common_view(Graph& graph, const std::vector<Use>& uses) {
  const View& view = *uses[0].view;
  const bool shared = std::ranges::all_of(
      uses, [&](const Use& use) { return *use.view == view && use.node->op != TENON_OP_PROGRAM; });
  if (!shared || std::ranges::any_of(view.shape, [](Dim size) { return !size.constant(); })) {
    return std::nullopt;
  }
  const bool whole = graph[view].scheme ? view == graph.whole(view.storage) : graph.is_whole(view);
  const bool transposed =
      view.rank() == 2 && !graph[view].scheme && graph.is_whole(permuted(view, {1, 0}));
  return whole || transposed ? std::optional(view) : std::nullopt;
}

std::vector<std::byte> transpose(const std::byte* source, int64_t rows, int64_t columns,
                                 int64_t element) {
  constexpr int64_t kBand = 32;  // so many columns of the source stay in the cache
  std::vector<std::byte> target(rows * columns * element);
  for (int64_t first = 0; first < rows; first += kBand) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < std::min(first + kBand, rows); ++row) {
        std::memcpy(&target[(row * columns + column) * element],
                    source + (column * rows + row) * element, element);
      }
    }
  }
  return target;
}

using Packed = std::pair<Buffer, uint64_t>;

/// Returns the packed constant and its size, or a null buffer if it stays as it is.
Packed pack(Graph& graph, const Device& device, const std::vector<Use>& uses) {
  const std::optional<View> view = common_view(graph, uses);
  if (!view) {
    return {};
  }
  Storage& storage = graph.storages[view->storage];
  const View dense{
      view->storage, view->shape,
      dense_strides(graph.symbols, view->shape, storage.scheme ? storage.scheme->block : 1)};
  std::list<sdk::AbiRequest> requests;
  std::vector<TenonUse> stated;
  for (const Use& use : uses) {
    Node node = *use.node;
    std::ranges::replace(node.inputs, *view, dense);
    const GraphRequest request = request_of(graph, node);
    const auto operand = std::ranges::find(request.operands, dense) - request.operands.begin();
    stated.push_back({sizeof(TenonUse), static_cast<uint32_t>(operand),
                      requests.emplace_back(request.request).get()});
  }
  const Device::Layout layout = device.choose_layout(stated);
  if (layout.id == 0) {
    return {};
  }

  sdk::QuantizedParts<const std::byte> source = graph.host_parts(view->storage);
  std::vector<std::byte> turned;
  if (dense != *view) {
    turned = transpose(source.data, view->shape[0].factor, view->shape[1].factor,
                       sdk::type_bytes(storage.type));
    source.data = turned.data();
  }
  TenonValue value = stated[0].request->values[stated[0].operand];
  value.layout = storage.layout = layout.id;
  storage.shape = dense.shape;
  storage.parts.fill(kNone);
  storage.packed_bytes = layout.bytes;
  for (const Use& use : uses) {
    *use.view = dense;
  }
  const Buffer buffer = device.allocate(layout.bytes);
  device.pack(value, source, {buffer});
  return {buffer, layout.bytes};
}

}  // namespace

Residents::Residents(Graph& graph, Context& context) {
  std::map<StorageId, std::vector<Use>> uses;
  for (Node& node : graph.nodes) {
    for (View& view : node.inputs) {
      if (view && graph[view].kind == Storage::Kind::Constant) {
        uses[view.storage].push_back({&node, &view});
      }
    }
  }
  const auto upload = [&](StorageId id) {
    const Storage& storage = graph.storages[id];
    if (storage.kind == Storage::Kind::Constant && !storage.scheme && !regions.contains(id)) {
      const Device& device = context.device(storage.device);
      regions[id] = {device.allocate(graph.bytes(id))};
      device.write(regions[id], storage.host.data, graph.bytes(id));
      constant_bytes += graph.bytes(id);
    }
  };
  // What is part of a quantized storage stays as it is.
  std::set<StorageId> parts;
  for (const Storage& storage : graph.storages) {
    parts.insert(storage.parts.begin(), storage.parts.end());
  }
  uint64_t done = 0;
  for (const auto& [id, its_uses] : uses) {
    context.report("uploading", done++, uses.size());
    const Device& device = context.device(graph.storages[id].device);
    if (const auto [buffer, bytes] = parts.contains(id) ? Packed{} : pack(graph, device, its_uses);
        buffer) {
      regions[id] = {buffer};
      constant_bytes += bytes;
    } else {
      graph.each_storage({its_uses[0].view, 1}, upload);
    }
  }
  for (const Node& node : graph.nodes) {
    graph.each_storage(node.inputs, upload);
  }
  for (StorageId id = 0; id < std::ssize(graph.storages); ++id) {
    graph.storages[id].host = {};
    if (graph.storages[id].kind == Storage::Kind::State) {
      regions[id] = {context.device().allocate_zeros(graph.bytes(id))};
      states.insert(regions[id].buffer);
      state_bytes += graph.bytes(id);
    }
  }
}

}  // namespace tenon::core
