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

/// The layout that a device chooses for a constant, with the requests that it chose by.
struct Packing {
  View view;
  View dense;
  std::list<sdk::AbiRequest> requests{};
  std::vector<TenonUse> stated{};
  Device::Layout layout{};
};

/// Nothing if the constant stays as it is.
std::optional<Packing> choose_packing(Graph& graph, const Device& device,
                                      const std::vector<Use>& uses) {
  const std::optional<View> view = common_view(graph, uses);
  if (!view) {
    return std::nullopt;
  }
  const int64_t block = graph[*view].scheme ? graph[*view].scheme->block : 1;
  Packing packing{*view,
                  {view->storage, view->shape, dense_strides(graph.symbols, view->shape, block)}};
  const View& dense = packing.dense;
  for (const Use& use : uses) {
    Node node = *use.node;
    std::ranges::replace(node.inputs, *view, dense);
    const GraphRequest request = request_of(graph, node);
    const auto operand = std::ranges::find(request.operands, dense) - request.operands.begin();
    packing.stated.push_back(
        {sizeof(TenonUse), static_cast<uint32_t>(operand),
         packing.requests.emplace_back(request.request, device.abi_minor()).get()});
  }
  packing.layout = device.choose_layout(packing.stated);
  return packing.layout.id != 0 ? std::optional(std::move(packing)) : std::nullopt;
}

void adopt_layout(Graph& graph, const std::vector<Use>& uses, const Packing& packing) {
  Storage& storage = graph.storages[packing.view.storage];
  storage.layout = packing.layout.id;
  storage.shape = packing.dense.shape;
  storage.parts.fill(kNone);
  storage.packed_bytes = packing.layout.bytes;
  for (const Use& use : uses) {
    *use.view = packing.dense;
  }
}

Buffer pack(Graph& graph, const Device& device, const std::vector<Use>& uses,
            const Packing& packing) {
  const auto& [view, dense, requests, stated, layout] = packing;
  const Storage& storage = graph.storages[view.storage];
  sdk::QuantizedParts<const std::byte> source = graph.host_parts(view.storage);
  std::vector<std::byte> turned;
  if (dense != view) {
    turned = transpose(source.data, view.shape[0].factor, view.shape[1].factor,
                       sdk::type_bytes(storage.type));
    source.data = turned.data();
  }
  TenonValue value = stated[0].request->values[stated[0].operand];
  value.layout = layout.id;
  adopt_layout(graph, uses, packing);
  Buffer buffer = device.allocate(layout.bytes);
  device.pack(value, source, {buffer});
  return buffer;
}

/// The constants that nodes read.
struct Constants {
  std::map<StorageId, std::vector<Use>> uses;
  std::set<StorageId> parts;  // of a quantized storage: they stay as they are

  explicit Constants(Graph& graph) {
    for (Node& node : graph.nodes) {
      for (View& view : node.inputs) {
        if (view && graph[view].kind == Storage::Kind::Constant) {
          uses[view.storage].push_back({&node, &view});
        }
      }
    }
    for (const Storage& storage : graph.storages) {
      parts.insert(storage.parts.begin(), storage.parts.end());
    }
  }

  std::optional<Packing> packing(Graph& graph, const Device& device, StorageId id) const {
    return parts.contains(id) ? std::nullopt : choose_packing(graph, device, uses.at(id));
  }
};

}  // namespace

Need Residents::need(Graph& graph, Context& context, size_t device) {
  Need need;
  const Constants constants(graph);
  std::set<StorageId> counted;
  for (const auto& [id, uses] : constants.uses) {
    if (graph.storages[id].device != device) {
      continue;
    }
    if (const auto packing = constants.packing(graph, context.device(device), id)) {
      need.constant_bytes += packing->layout.bytes;
      graph.each_storage({uses[0].view, 1}, [&](StorageId part) { counted.insert(part); });
    }
  }
  for (const Node& node : graph.nodes) {
    graph.each_storage(node.inputs, [&](StorageId id) {
      const Storage& storage = graph.storages[id];
      if (storage.kind == Storage::Kind::Constant && storage.device == device &&
          counted.insert(id).second) {
        need.constant_bytes += graph.bytes(id);
      }
    });
  }
  for (StorageId id = 0; id < std::ssize(graph.storages); ++id) {
    const Storage& storage = graph.storages[id];
    need.state_bytes +=
        storage.kind == Storage::Kind::State && storage.device == device ? graph.bytes(id) : 0;
  }
  return need;
}

Graph Residents::packed(Graph graph, Context& context) {
  const Constants constants(graph);
  for (const auto& [id, uses] : constants.uses) {
    const Device& device = context.device(graph.storages[id].device);
    if (const std::optional<Packing> packing = constants.packing(graph, device, id)) {
      adopt_layout(graph, uses, *packing);
    }
  }
  return graph;
}

Residents::Residents(Graph& graph, Context& context) {
  const Constants constants(graph);
  const auto upload = [&](StorageId id) {
    const Storage& storage = graph.storages[id];
    if (storage.kind == Storage::Kind::Constant && !storage.scheme && !regions.contains(id)) {
      const Device& device = context.device(storage.device);
      regions[id] = {device.allocate(graph.bytes(id))};
      device.write(regions[id], storage.host.data, graph.bytes(id));
      constant_bytes += graph.bytes(id);
    }
  };
  uint64_t done = 0;
  for (const auto& [id, uses] : constants.uses) {
    context.report("uploading", done++, constants.uses.size());
    const Device& device = context.device(graph.storages[id].device);
    if (const std::optional<Packing> packing = constants.packing(graph, device, id)) {
      regions[id] = {pack(graph, device, uses, *packing)};
      constant_bytes += packing->layout.bytes;
    } else {
      graph.each_storage({uses[0].view, 1}, upload);
    }
  }
  for (const Node& node : graph.nodes) {
    graph.each_storage(node.inputs, upload);
  }
  for (StorageId id = 0; id < std::ssize(graph.storages); ++id) {
    Storage& storage = graph.storages[id];
    storage.host = {};
    if (storage.kind == Storage::Kind::State) {
      regions[id] = {context.device(storage.device).allocate_zeros(graph.bytes(id))};
      states.insert(regions[id].buffer);
      state_bytes += graph.bytes(id);
    }
  }
}

}  // namespace tenon::core
