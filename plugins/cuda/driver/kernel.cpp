#include "driver/kernel.hpp"

#include <cstring>

#include "driver/memory.hpp"

namespace tenon::cuda {
namespace {

static_assert(sizeof(CUtensorMap) == TensorMap::kBytes);

CUtensorMap encode(Context& context, const TensorMap& map, const Frame& frame) {
  std::array<cuuint64_t, TensorMap::kMostAxes> sizes{};
  std::array<cuuint64_t, TensorMap::kMostAxes> strides{};
  std::array<cuuint32_t, TensorMap::kMostAxes> box{};
  constexpr std::array<cuuint32_t, TensorMap::kMostAxes> kEveryElement{1, 1, 1, 1};
  for (size_t axis = 0; axis < map.axes.size(); ++axis) {
    sizes.at(axis) = map.axes[axis].size(frame);
    strides.at(axis) = axis > 0 ? map.axes[axis].stride_bytes(frame) : 0;
    box.at(axis) = map.axes[axis].box;
  }
  CUtensorMap encoded{};
  context.check(
      context.driver.encode_tensor_map(
          &encoded,
          map.element_bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16,
          map.axes.size(), std::bit_cast<void*>(map.address(frame)), sizes.data(), &strides[1],
          box.data(), kEveryElement.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
          CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
          CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
      "describing a tensor to TMA");
  return encoded;
}

/// A kernel's parameter at one launch.
class Parameter {
 public:
  Parameter(Context& context, const Dispatch& dispatch, const Frame& frame) {
    std::byte* place = bytes_.data();
    const auto append = [&place](const auto& part) {
      std::memcpy(place, &part, sizeof(part));
      place += sizeof(part);
    };
    for (const TensorMap& map : dispatch.maps) {
      append(encode(context, map, frame));
    }
    for (const LaunchInteger& argument : dispatch.arguments) {
      append(argument(frame));
    }
  }

  void** list() { return &first_; }

 private:
  alignas(CUtensorMap) std::array<std::byte, Dispatch::kMostParameterBytes> bytes_{};
  void* first_ = bytes_.data();
};

unsigned cta_count(const Dispatch& dispatch, const Frame& frame) {
  const int64_t ctas = dispatch.ctas(frame);
  require(ctas <= INT32_MAX, dispatch.name, " would need ", ctas,
          " CTAs, and a launch has fewer than 2^31");
  return static_cast<unsigned>(ctas);
}

CUgraphNode add_node(Context& context, CUgraph graph, CUgraphNode previous,
                     const LoadedDispatch& loaded, const Frame& frame) {
  const Driver& driver = context.driver;
  Parameter parameter(context, loaded.dispatch, frame);
  CUDA_KERNEL_NODE_PARAMS description{};
  description.func = loaded.function;
  description.gridDimX = cta_count(loaded.dispatch, frame);
  description.blockDimX = loaded.dispatch.threads;
  description.gridDimY = description.gridDimZ = description.blockDimY = description.blockDimZ = 1;
  description.sharedMemBytes = loaded.dispatch.shared_bytes;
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
  std::string().swap(dispatch.source);
}

bool LoadedDispatch::launch(Context& context, const Frame& frame, CUstream stream,
                            bool overlaps) const {
  CUlaunchConfig config{};
  config.gridDimX = cta_count(dispatch, frame);
  if (config.gridDimX == 0) {
    return false;
  }
  CUlaunchAttribute early{};
  early.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  early.value.programmaticStreamSerializationAllowed = 1;
  config.blockDimX = dispatch.threads;
  config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1;
  config.sharedMemBytes = dispatch.shared_bytes;
  config.hStream = stream;
  config.attrs = &early;
  config.numAttrs = overlaps && context.target.tier == kHopper ? 1 : 0;
  Parameter parameter(context, dispatch, frame);
  context.check(context.driver.launch(&config, function, parameter.list(), nullptr), dispatch.name);
  return true;
}

DeviceKernel::DeviceKernel(Context& context, Program program) {
  std::vector<LoadedDispatch> loaded;
  for (Dispatch& dispatch : program.dispatches) {
    loaded.emplace_back(context, std::move(dispatch));
  }
  dispatch_count = loaded.size();
  scratch_bytes = program.scratch_bytes;
  persistent_bytes = program.persistent_bytes;
  dispatches_ = std::make_shared<const std::vector<LoadedDispatch>>(std::move(loaded));
}

std::shared_ptr<Binding> DeviceKernel::bind(std::span<const Tensor> operands, const Region& scratch,
                                            const Region& persistent) const {
  auto binding = std::make_shared<DeviceBinding>();
  binding->dispatches = dispatches_;
  for (const Tensor& tensor : operands) {
    binding->operands.push_back(
        {address_of(tensor.data), address_of(tensor.scales), address_of(tensor.tensor_scale)});
  }
  binding->scratch = address_of(scratch);
  binding->persistent = address_of(persistent);
  return binding;
}

Graph::Graph(Context& context, const std::vector<Launch>& launches)
    : context_(context), instance_(context) {
  const Current current(context);
  Owned<CUgraph, &Driver::destroy_graph> graph(context);
  context.check(context.driver.create_graph(graph.place(), 0), "creating a graph");
  CUgraphNode last = nullptr;
  for (const Launch& each : launches) {
    const auto& binding = static_cast<const DeviceBinding&>(*each.binding);
    const Frame frame = binding.frame(each.symbols);
    for (const LoadedDispatch& loaded : *binding.dispatches) {
      if (loaded.dispatch.ctas(frame) > 0) {
        last = add_node(context, graph.get(), last, loaded, frame);
      }
    }
  }
  context.check(context.driver.instantiate_graph(instance_.place(), graph.get(), 0),
                "building a graph");
}

void Graph::launch(CUstream stream) const {
  context_.check(context_.driver.launch_graph(instance_.get(), stream), "launching a graph");
}

}  // namespace tenon::cuda
