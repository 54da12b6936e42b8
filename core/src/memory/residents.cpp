#include "memory/residents.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <list>

#include "graph/request.hpp"
#include "support/error.hpp"
#include "tenon/abi/program.h"

namespace tenon::core {
namespace {

struct Use {
  Node* node;
  View* view;
};

/// The view that all uses share, if it is the whole constant or transposes its plain matrices.
std::optional<View> common_view(Graph& graph, const std::vector<Use>& uses) {
  const View& view = *uses[0].view;
  const bool shared = std::ranges::all_of(
      uses, [&](const Use& use) { return *use.view == view && use.node->op != TENON_OP_PROGRAM; });
  if (!shared || std::ranges::any_of(view.shape, [](Dim size) { return !size.constant(); })) {
    return std::nullopt;
  }
  const int last = view.rank() - 1;
  const bool whole = graph[view].scheme ? view == graph.whole(view.storage) : graph.is_whole(view);
  const bool transposed =
      last > 0 && !graph[view].scheme && graph.is_whole(with_axis_moved(view, last, last - 1));
  return whole || transposed ? std::optional(view) : std::nullopt;
}

/// Gives matrices of so many rows and columns from their transposes.
template <size_t kBytes>
void transpose(const std::byte* source, int64_t rows, int64_t columns, std::span<std::byte> all) {
  constexpr int64_t kBand = 32;  // so many columns of the source stay in the cache
  for (std::byte* target = all.data(); target != all.data() + all.size();) {
    for (int64_t first = 0; first < rows; first += kBand) {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = first; row < std::min(first + kBand, rows); ++row) {
          std::memcpy(target + (row * columns + column) * kBytes,
                      source + (column * rows + row) * kBytes, kBytes);
        }
      }
    }
    target += rows * columns * kBytes;
    source += rows * columns * kBytes;
  }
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
  if (packing.layout.id != 0) {
    return packing;
  }
  // Matrix instructions read narrow weights along the rows, so those are stored that way.
  const auto multiplies = [](const Use& use) {
    return use.node->op == TENON_OP_MATMUL && use.view == &use.node->inputs[1];
  };
  const auto convolves = [](const Use& use) {
    return use.node->op == TENON_OP_CONVOLUTION && use.view == &use.node->inputs[1];
  };
  const TenonType type = graph[*view].type;
  const bool narrow = type == TENON_TYPE_F16 || type == TENON_TYPE_BF16 || type == TENON_TYPE_I8;
  const bool turns = dense != *view && ((narrow && std::ranges::all_of(uses, multiplies)) ||
                                        std::ranges::all_of(uses, convolves));
  packing.layout.bytes = graph.bytes(view->storage);
  return turns ? std::optional(std::move(packing)) : std::nullopt;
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

/// The system reads them from their file again if they are needed.
void drop_mapped_pages(const Graph& graph, StorageId id) {
  const HostData& host = graph.storages[id].host;
  const uintptr_t before = reinterpret_cast<uintptr_t>(host.data) % getpagesize();
  if (host.mapped) {
    madvise(const_cast<std::byte*>(host.data) - before, before + graph.bytes(id), MADV_DONTNEED);
  }
}

void pack(const Graph& graph, const Device& device, const Packing& packing, const Buffer& buffer) {
  const auto& [view, dense, requests, stated, layout] = packing;
  const Storage& storage = graph.storages[view.storage];
  sdk::QuantizedParts<const std::byte> source = graph.host_parts(view.storage);
  std::vector<std::byte> turned;
  if (dense != view) {
    constexpr std::array kBySize{transpose<1>, transpose<2>, transpose<4>, transpose<8>};
    turned.resize(graph.bytes(view.storage));
    kBySize.at(std::countr_zero<uint64_t>(sdk::type_bytes(storage.type)))(
        source.data, view.size(-2).factor, view.size(-1).factor, turned);
    source.data = turned.data();
    drop_mapped_pages(graph, view.storage);
  }
  TenonValue value = stated[0].request->values[stated[0].operand];
  value.layout = layout.id;
  if (layout.id != 0) {
    device.pack(value, source, {buffer});
  } else {
    device.write({buffer}, source.data, layout.bytes);
  }
}

/// One buffer: a packed constant, or a plain one, or a part of a quantized one that is not packed.
struct ConstantBuffer {
  StorageId storage;
  const Packing* packing = nullptr;

  uint64_t bytes(const Graph& graph) const {
    return packing != nullptr ? packing->layout.bytes : graph.bytes(storage);
  }

  /// The device whose memory it takes.
  size_t holder(const Graph& graph, Context& context) const {
    return graph.storages[storage].streamed ? *context.processor() : graph.storages[storage].device;
  }

  void upload(const Graph& graph, const Device& device, const Buffer& buffer) const {
    if (packing != nullptr) {
      pack(graph, device, *packing, buffer);
    } else {
      device.write({buffer}, graph.storages[storage].host.data, bytes(graph));
    }
    drop_mapped_pages(graph, storage);
  }

  /// Nothing if the buffer cannot be shared.
  std::optional<ConstantKey> key(const Graph& graph, Context& context) const {
    const std::optional<Identity> source = identity_of(graph, storage);
    if (!source) {
      return std::nullopt;
    }
    ConstantKey key{holder(graph, context), *source};
    if (packing != nullptr) {
      key.packing = text(packing->layout.id, " ", packing->layout.bytes, " ",
                         sdk::type_name(graph.storages[storage].type),
                         graph.symbols.describe(packing->dense.shape),
                         packing->dense != packing->view ? " transposed" : "");
    }
    key.packing += graph.storages[storage].streamed ? " streamed" : "";
    return key;
  }
};

/// A streamed constant is packed in the `landing`, and read back from there.
Buffer share_or_upload(const Graph& graph, Context& context, const ConstantBuffer& constant,
                       const Buffer& landing) {
  const std::optional<ConstantKey> key = constant.key(graph, context);
  if (Buffer held = key ? context.constants.find(*key) : nullptr) {
    return held;
  }
  const Device& holder = context.device(constant.holder(graph, context));
  Buffer buffer;
  if (graph.storages[constant.storage].streamed) {
    buffer = context.device().allocate_source(constant.bytes(graph), holder);
    constant.upload(graph, context.device(), landing);
    context.device().read(Device::source_address(buffer, holder), {landing}, constant.bytes(graph));
  } else {
    buffer = holder.allocate(constant.bytes(graph));
    constant.upload(graph, holder, buffer);
  }
  if (key) {
    context.constants.add(*key, buffer);
  }
  return buffer;
}

enum class Progress { Silent, Reported };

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

  /// Visits each buffer that the nodes' constants need, once.
  void each_buffer(Graph& graph, Context& context,
                   const std::function<void(const ConstantBuffer&)>& visit,
                   Progress progress = Progress::Silent) const {
    std::set<StorageId> visited;
    const auto visit_plain = [&](StorageId id) {
      const Storage& storage = graph.storages[id];
      if (storage.kind == Storage::Kind::Constant && !storage.scheme && visited.insert(id).second) {
        visit({id});
      }
    };
    uint64_t done = 0;
    for (const auto& [id, its_uses] : uses) {
      if (progress == Progress::Reported) {
        context.report("uploading", done++, uses.size());
      }
      if (const auto chosen = packing(graph, context.device(graph.storages[id].device), id)) {
        visit({id, &*chosen});
      } else {
        graph.each_storage({its_uses[0].view, 1}, visit_plain);
      }
    }
    // A quantized value that is no constant may have a part that is one.
    for (const Node& node : graph.nodes) {
      for (const View& view : node.inputs) {
        if (view && graph[view].kind != Storage::Kind::Constant) {
          graph.each_storage({&view, 1}, visit_plain);
        }
      }
    }
  }
};

/// Room for the experts that one launch may read: those that multiply the same rows.
uint64_t landing_bytes_of(Graph& graph, Context& context, const Constants& constants) {
  if (std::ranges::none_of(graph.storages, &Storage::streamed)) {
    return 0;
  }
  std::map<StorageId, uint64_t> rooms;
  constants.each_buffer(graph, context, [&](const ConstantBuffer& constant) {
    if (graph.storages[constant.storage].streamed) {
      rooms[constant.storage] = HostCopy{{}, {}, constant.bytes(graph)}.room();
    }
  });
  std::map<StorageId, uint64_t> by_rows;
  uint64_t most = 0;
  for (const Node& node : graph.nodes) {
    graph.each_storage(node.inputs, [&](StorageId id) {
      if (rooms.contains(id)) {
        most = std::max(most, by_rows[node.inputs[0].storage] += rooms[id]);
      }
    });
  }
  return most;
}

ConstantKey landing_key(uint64_t bytes) { return {0, {}, text("a landing of ", bytes)}; }

}  // namespace

Need Residents::need(Graph& graph, Context& context, size_t device) {
  Need need;
  std::set<ConstantKey> counted;
  const Constants constants(graph);
  if (const uint64_t bytes = device == 0 ? landing_bytes_of(graph, context, constants) : 0;
      !context.constants.find(landing_key(bytes))) {
    need.constant_bytes += bytes;
  }
  constants.each_buffer(graph, context, [&](const ConstantBuffer& constant) {
    const std::optional<ConstantKey> key = constant.key(graph, context);
    const bool shared = key && (context.constants.find(*key) || !counted.insert(*key).second);
    if (!shared && constant.holder(graph, context) == device) {
      need.constant_bytes += constant.bytes(graph);
    }
  });
  for (StorageId id = 0; id < std::ssize(graph.storages); ++id) {
    const Storage& storage = graph.storages[id];
    if (storage.kind == Storage::Kind::State && !storage.external && storage.device == device) {
      need.state_bytes += graph.bytes(id);
    }
  }
  return need;
}

Graph Residents::packed(Graph graph, const std::function<const Device&(size_t)>& device_at) {
  const Constants constants(graph);
  for (const auto& [id, uses] : constants.uses) {
    const Device& device = device_at(graph.storages[id].device);
    if (const std::optional<Packing> packing = constants.packing(graph, device, id)) {
      adopt_layout(graph, uses, *packing);
    }
  }
  return graph;
}

Residents::Residents(Graph& graph, Context& context, const ExternalStates& external) {
  context.constants.forget_freed();
  const Constants constants(graph);
  landing_bytes = landing_bytes_of(graph, context, constants);
  landing = context.constants.find(landing_key(landing_bytes));
  if (!landing && landing_bytes > 0) {
    landing = context.device().allocate(landing_bytes);
    context.constants.add(landing_key(landing_bytes), landing);
  }
  std::set<Buffer> counted;
  const auto take = [&](const ConstantBuffer& constant) {
    const Buffer buffer = share_or_upload(graph, context, constant, landing);
    if (graph.storages[constant.storage].streamed) {
      const Device& holder = context.device(constant.holder(graph, context));
      streamed[constant.storage] = {buffer, Device::source_address(buffer, holder),
                                    constant.bytes(graph)};
    } else {
      regions[constant.storage] = {buffer};
    }
    constant_bytes += counted.insert(buffer).second ? constant.bytes(graph) : 0;
    if (constant.packing != nullptr) {
      adopt_layout(graph, constants.uses.at(constant.storage), *constant.packing);
    }
  };
  constants.each_buffer(graph, context, take, Progress::Reported);
  for (StorageId id = 0; id < std::ssize(graph.storages); ++id) {
    Storage& storage = graph.storages[id];
    storage.host = {};
    if (storage.kind == Storage::Kind::State) {
      regions[id] = storage.external
                        ? external.at(storage.name).region
                        : Region{context.device(storage.device).allocate_zeros(graph.bytes(id))};
      states.insert(regions[id].buffer);
      state_bytes += graph.bytes(id);
    }
  }
}

}  // namespace tenon::core
