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

/// Returns the packed constant and its size, or a null buffer if it stays as it is.
std::pair<Buffer, uint64_t> pack(Graph& graph, const Device& device, const std::vector<Use>& uses) {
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

  sdk::QuantizedParts<const std::byte> source = storage.host.parts;
  std::vector<std::byte> turned;
  if (dense != *view) {
    turned = transpose(source.data, view->shape[0].factor, view->shape[1].factor,
                       sdk::type_bytes(storage.type));
    source.data = turned.data();
  }
  TenonValue value = stated[0].request->values[stated[0].operand];
  value.layout = storage.layout = layout.id;
  storage.shape = dense.shape;
  for (const Use& use : uses) {
    *use.view = dense;
  }
  const Buffer buffer = device.allocate(layout.bytes);
  device.pack(value, source, {buffer});
  return {buffer, layout.bytes};
}

std::pair<Buffer, uint64_t> upload(const Graph& graph, const Device& device, StorageId id) {
  const Extent extent = graph.extent(id);
  const Buffer buffer = device.allocate(extent.total());
  const auto& [data, scales, tensor_scale] = graph.storages[id].host.parts;
  const std::array parts{data, scales, tensor_scale};
  for (size_t part = 0; part < parts.size(); ++part) {
    if (extent.bytes[part] > 0) {
      device.write({buffer, extent.start(part)}, parts[part], extent.bytes[part]);
    }
  }
  return {buffer, extent.total()};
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
  for (const auto& [id, its_uses] : uses) {
    const Device& device = context.device(graph.storages[id].device);
    std::pair<Buffer, uint64_t> placed = pack(graph, device, its_uses);
    placed = placed.first ? placed : upload(graph, device, id);
    regions[id] = {placed.first};
    constant_bytes += placed.second;
  }
  for (StorageId id = 0; id < std::ssize(graph.storages); ++id) {
    graph.storages[id].host = {};
    if (graph.storages[id].kind == Storage::Kind::State) {
      regions[id] = {context.device().allocate_zeros(graph.extent(id).total())};
      states.insert(regions[id].buffer);
      state_bytes += graph.extent(id).total();
    }
  }
}

}  // namespace tenon::core
