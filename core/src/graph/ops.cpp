#include "graph/ops.hpp"

#include <algorithm>

#include "support/names.hpp"

namespace tenon::core {
namespace {

const std::vector<Op>& all_ops() {
  // Never destroyed: another thread may still be building a graph when the process exits.
  static const auto* ops = [] {
    auto* list = new std::vector<Op>;
    for (const auto add : {add_elementwise_ops, add_layout_ops, add_reduction_ops, add_indexing_ops,
                           add_matmul_ops, add_quantization_ops, add_norm_ops, add_attention_ops,
                           add_expert_ops, add_recurrence_ops, add_window_ops, add_ordering_ops}) {
      add(*list);
    }
    return list;
  }();
  return *ops;
}

const Op& find_op(std::string_view name) {
  const auto found = std::ranges::find(all_ops(), name, &Op::name);
  if (found == all_ops().end()) {
    std::vector<std::string_view> names;
    std::ranges::transform(all_ops(), std::back_inserter(names), &Op::name);
    fail(TENON_INVALID_ARGUMENT, "there is no op \"", name, "\"; the nearest is \"",
         nearest(name, names), "\"");
  }
  return *found;
}

void check_signature(const Op& op, const Call& call) {
  require(call.inputs.size() <= op.most_inputs, "it takes at most ", op.most_inputs, " inputs");
  const size_t required = op.most_inputs == SIZE_MAX
                              ? std::max(op.required_inputs, call.inputs.size())
                              : op.required_inputs;
  for (size_t i = 0; i < required; ++i) {
    require(static_cast<bool>(call.input(i)), "input ", i, " is missing");
  }
  for (const auto& [name, argument] : call.arguments) {
    require(std::ranges::count(op.arguments, name) > 0, "it has no argument \"", name, "\"");
  }
}

}  // namespace

const Dims& Call::list(std::string_view name) const {
  const auto found = arguments.find(name);
  require(found != arguments.end(), "the argument \"", name, "\" is missing");
  return found->second.list;
}

Dim Call::size(std::string_view name) const {
  require(list(name).size() == 1, "the argument \"", name, "\" must be a list of one");
  return list(name)[0];
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  if (otherwise && !arguments.contains(name)) {
    return *otherwise;
  }
  require(size(name).constant(), "the argument \"", name, "\" cannot be symbolic");
  return size(name).factor;
}

double Call::real(std::string_view name, double otherwise) const {
  const auto found = arguments.find(name);
  if (found == arguments.end()) {
    return otherwise;
  }
  return found->second.list.empty() ? found->second.real : static_cast<double>(integer(name));
}

TenonType Call::type(std::optional<int64_t> otherwise) const {
  const int64_t number = integer("type", otherwise);
  require(number >= 0 && number <= TENON_TYPE_F64 &&
              (number == TENON_TYPE_NONE || sdk::is_element_type(static_cast<TenonType>(number))),
          number, " is no element type");
  return static_cast<TenonType>(number);
}

int Call::axis(int rank, std::optional<int64_t> otherwise) const {
  const int64_t number = integer("axis", otherwise);
  require(number >= -rank && number < rank, "there is no axis ", number);
  return static_cast<int>(number < 0 ? number + rank : number);
}

Results apply_op(std::string_view name, const Call& call, size_t result_count) {
  const Op& op = find_op(name);
  Graph& graph = call.graph;
  const size_t node_count = graph.nodes.size();
  const size_t storage_count = graph.storages.size();
  const size_t symbol_count = graph.symbols.count();
  const size_t scalar_count = graph.scalars.size();
  try {
    check_signature(op, call);
    for (const View& input : call.inputs) {
      require(!input || graph[input].type < TENON_TYPE_U16, "only ONNX models take that type");
    }
    Results results = op.build(call);
    require(results.size() == result_count, "the number of its results is ", results.size(),
            ", not ", result_count);
    for (const View& result : results) {
      require(result.rank() <= TENON_MAX_RANK, "its result's rank is above the limit of ",
              TENON_MAX_RANK);
    }
    for (Node& node : std::span(graph.nodes).subspan(node_count)) {
      node.label =
          &node == &graph.nodes.back() || node.op != TENON_OP_DEQUANTIZE ? name : "dequantize";
    }
    return results;
  } catch (const sdk::Error& error) {
    graph.nodes.resize(node_count);
    graph.storages.resize(storage_count);
    graph.scalars.resize(scalar_count);
    graph.symbols.keep_first(symbol_count);
    std::string inputs;
    for (const View& input : call.inputs) {
      inputs += input ? text(inputs.empty() ? "" : ", ", graph.describe(input)) : "";
    }
    std::string_view cause = error.what();
    cause.remove_prefix(cause.starts_with(text(name, ": ")) ? name.size() + 2 : 0);
    fail(TENON_INVALID_ARGUMENT, name, "(", inputs, "): ", cause);
  }
}

Dims dims_of(const Graph& graph, std::span<const TenonDim> list) {
  Dims dims;
  for (const TenonDim dim : list) {
    require(dim.symbol >= kNone && dim.symbol < static_cast<int64_t>(graph.symbols.count()),
            "the graph has no symbol ", dim.symbol);
    dims.emplace_back(dim.factor, dim.factor == 0 ? kNone : dim.symbol);
  }
  return dims;
}

decltype(Call::arguments) arguments_of(const Graph& graph,
                                       std::span<const TenonArgument> arguments) {
  decltype(Call::arguments) named;
  for (const TenonArgument& each : arguments) {
    require(each.name != nullptr && (each.list != nullptr || each.count == 0),
            "an argument's name or list is NULL");
    named[each.name] = {dims_of(graph, {each.list, each.count}), each.real};
  }
  return named;
}

TenonValueInfo value_info(const Graph& graph, const View& view) {
  TenonValueInfo info{};
  info.type = graph[view].type;
  info.rank = view.rank();
  std::ranges::transform(view.shape, info.shape,
                         [](Dim dim) { return TenonDim{dim.factor, dim.symbol}; });
  // An axis that does not step through memory keeps its place among the others.
  std::vector<uint32_t> stepping;
  for (int axis = 0; axis < view.rank(); ++axis) {
    info.order[axis] = axis;
    if (view.shape[axis] != 1 && view.strides[axis] != 0) {
      stepping.push_back(axis);
    }
  }
  std::vector<uint32_t> sorted = stepping;
  std::ranges::stable_sort(sorted, std::greater(), [&](uint32_t axis) {
    return std::abs(graph.symbols.largest(view.strides[axis]));
  });
  for (size_t i = 0; i < sorted.size(); ++i) {
    info.order[stepping[i]] = sorted[i];
  }
  return info;
}

bool decompose(Graph& graph, const Node& node) {
  switch (node.op) {
    case TENON_OP_REDUCE:
      return decompose_reduce(graph, node);
    case TENON_OP_MATMUL:
      return decompose_matmul(graph, node);
    case TENON_OP_GATHER:
      return decompose_gather(graph, node);
    case TENON_OP_SCATTER:
      return decompose_scatter(graph, node);
    case TENON_OP_DEQUANTIZE:
      return decompose_dequantize(graph, node);
    case TENON_OP_QUANTIZE:
      return decompose_quantize(graph, node);
    case TENON_OP_RMS_NORM:
    case TENON_OP_LAYER_NORM:
      return decompose_norm(graph, node);
    case TENON_OP_SOFTMAX:
      return decompose_softmax(graph, node);
    case TENON_OP_ROPE:
      return decompose_rope(graph, node);
    case TENON_OP_ATTENTION:
      return decompose_attention(graph, node);
    case TENON_OP_TOP_K:
      return decompose_top_k(graph, node);
    case TENON_OP_INDEXED_MATMUL:
      return decompose_indexed_matmul(graph, node);
    case TENON_OP_CAUSAL_CONVOLUTION:
      return decompose_causal_convolution(graph, node);
    case TENON_OP_LINEAR_ATTENTION:
      return decompose_linear_attention(graph, node);
    case TENON_OP_CONVOLUTION:
    case TENON_OP_POOL:
      return decompose_window(graph, node);
    case TENON_OP_SORT:
      return decompose_sort(graph, node);
    case TENON_OP_SCAN:
      return decompose_scan(graph, node);
    default:
      return false;
  }
}

void add_output(Graph& graph, const std::string& name, const View& view) {
  for (const StorageId output : graph.outputs) {
    require(graph.storages[output].name != name, "there is an output ", name, " already");
  }
  View result = view;
  if (graph[view].kind != Storage::Kind::Temporary || graph[view].scheme || !graph.is_whole(view)) {
    result = copy_into(graph, graph.temporary(graph[view].type, view.shape), view);
    graph.nodes.back().label = "output";
  }
  Storage& storage = graph.storages[result.storage];
  storage.kind = Storage::Kind::Output;
  storage.name = name;
  storage.shape = result.shape;
  graph.outputs.push_back(result.storage);
}

}  // namespace tenon::core
