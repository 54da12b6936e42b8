#include "driver/kernel.hpp"

#include <algorithm>
#include <cstring>

#include "driver/allocator.hpp"
#include "tenon/sdk/program.hpp"

namespace tenon::cuda {
namespace {

static_assert(sizeof(CUtensorMap) == TensorMap::kBytes);

CUtensorMap encode(Context& context, const TensorMap& map, int64_t address, SymbolValues symbols) {
  std::array<cuuint64_t, TensorMap::kMostAxes> sizes{};
  std::array<cuuint64_t, TensorMap::kMostAxes> strides{};
  std::array<cuuint32_t, TensorMap::kMostAxes> box{};
  constexpr std::array<cuuint32_t, TensorMap::kMostAxes> kEveryElement{1, 1, 1, 1};
  for (size_t axis = 0; axis < map.axes.size(); ++axis) {
    sizes.at(axis) = map.axes[axis].size(symbols);
    strides.at(axis) = axis > 0 ? map.axes[axis].stride_bytes(symbols) : 0;
    box.at(axis) = map.axes[axis].box;
  }
  CUtensorMap encoded{};
  context.check(
      context.driver.encode_tensor_map(
          &encoded,
          map.element_bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
          : map.element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                   : CU_TENSOR_MAP_DATA_TYPE_UINT64,
          map.axes.size(), std::bit_cast<void*>(address), sizes.data(), &strides[1], box.data(),
          kEveryElement.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
          map.element_bytes == 8 ? CU_TENSOR_MAP_SWIZZLE_NONE : CU_TENSOR_MAP_SWIZZLE_128B,
          CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
      "describing a tensor to TMA");
  return encoded;
}

/// A kernel's parameter at one launch.
class Parameter {
 public:
  Parameter(Context& context, const Dispatch& dispatch, const Addresses& addresses,
            SymbolValues symbols) {
    std::byte* place = bytes_.data();
    const auto append = [&place](const auto& part) {
      std::memcpy(place, &part, sizeof(part));
      place += sizeof(part);
    };
    auto address = addresses.begin();
    for (const auto& [name, map] : LaunchDetails::of(dispatch).maps) {
      append(encode(context, map, *address++, symbols));
    }
    std::for_each(address, addresses.end(), append);
    dispatch.write_numbers(symbols, place);
  }

  void** list() { return &first_; }

 private:
  alignas(CUtensorMap) std::array<std::byte, kMostParameterBytes> bytes_{};
  void* first_ = bytes_.data();
};

/// The description of a launch or of a graph's node, with its grid, its CTA and its shared memory.
template <class Description>
Description sized_for(const Target& target, const Dispatch& dispatch, int64_t ctas) {
  // Only a program may have more CTAs than a grid's first axis holds.
  require(ctas <= INT32_MAX || dispatch.name == "program", dispatch.name, " would need ", ctas,
          " CTAs, and a launch has fewer than 2^31");
  const auto grid = fold_grid(ctas, target.device.max_cubes);
  Description description{};
  description.gridDimX = grid[0];
  description.gridDimY = grid[1];
  description.gridDimZ = grid[2];
  description.blockDimX = dispatch.units;
  description.blockDimY = description.blockDimZ = 1;
  description.sharedMemBytes = dispatch.shared_bytes;
  return description;
}

CUgraphNode add_node(Context& context, CUgraph graph, CUgraphNode previous,
                     const LoadedDispatch& loaded, const Addresses& addresses,
                     SymbolValues symbols) {
  const Driver& driver = context.driver;
  Parameter parameter(context, loaded.dispatch, addresses, symbols);
  auto description = sized_for<CUDA_KERNEL_NODE_PARAMS>(context.target, loaded.dispatch,
                                                        loaded.dispatch.cubes(symbols));
  description.func = loaded.function;
  description.kernelParams = parameter.list();

  const bool overlaps =
      previous != nullptr && context.target.tier == kHopper && driver.add_edges != nullptr;
  const size_t waits = previous != nullptr && !overlaps ? 1 : 0;
  CUgraphNode node = nullptr;
  context.check(driver.add_kernel_node(&node, graph, &previous, waits, &description),
                "recording a launch");
  if (overlaps) {
    CUgraphEdgeData edge{};
    edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    context.check(driver.add_edges(graph, &previous, &node, &edge, 1), "ordering two launches");
  }
  return node;
}

}  // namespace

LoadedDispatch::LoadedDispatch(Context& context, Dispatch planned)
    : code(context.module_for(planned)), function(code->function), dispatch(std::move(planned)) {
  if (dispatch.shared_bytes > code->most_shared_bytes) {
    decline(dispatch.name, " would need ", dispatch.shared_bytes,
            " bytes of shared memory, and its own arrays leave a CTA ", code->most_shared_bytes);
  }
  std::string().swap(dispatch.head);
  std::string().swap(dispatch.body);
}

Addresses LoadedDispatch::find(std::span<const Tensor> operands, const Region& scratch,
                               const Region& persistent) const {
  Addresses found;
  for (const auto& [name, map] : LaunchDetails::of(dispatch).maps) {
    found.push_back(address_of(map.place.find(operands, scratch, persistent)));
  }
  for (const Address& address : dispatch.addresses) {
    found.push_back(address_of(address.place.find(operands, scratch, persistent)));
  }
  return found;
}

bool LoadedDispatch::launch(Context& context, const Addresses& addresses, SymbolValues symbols,
                            CUstream stream, bool overlaps) const {
  const int64_t ctas = dispatch.cubes(symbols);
  if (ctas == 0) {
    return false;
  }
  CUlaunchAttribute early{};
  early.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  early.value.programmaticStreamSerializationAllowed = 1;
  auto config = sized_for<CUlaunchConfig>(context.target, dispatch, ctas);
  config.hStream = stream;
  config.attrs = &early;
  config.numAttrs = overlaps && context.target.tier == kHopper ? 1 : 0;
  Parameter parameter(context, dispatch, addresses, symbols);
  context.check(context.driver.launch(&config, function, parameter.list(), nullptr), dispatch.name);
  return true;
}

Graph::Graph(Context& context, const std::vector<Launch>& launches)
    : context_(context), instance_(context) {
  const Current current(context);
  Owned<CUgraph, &Driver::destroy_graph> graph(context);
  context.check(context.driver.create_graph(graph.place(), 0), "creating a graph");
  CUgraphNode last = nullptr;
  for (const Launch& each : launches) {
    for (const auto& [loaded, addresses] : static_cast<const DeviceBinding&>(*each.binding).calls) {
      if (loaded.dispatch.cubes(each.symbols) > 0) {
        last = add_node(context, graph.get(), last, loaded, addresses, each.symbols);
      }
    }
  }
  context.check(context.driver.instantiate_graph(instance_.place(), graph.get(), 0),
                "building a graph");
}

}  // namespace tenon::cuda
