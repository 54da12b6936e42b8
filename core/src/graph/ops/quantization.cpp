// Quantized values: making them, taking them apart, and putting them together.
#include "graph/ops.hpp"

namespace tenon::core {
namespace {

constexpr std::array<std::string_view, 3> kPartNames{"values", "scales", "tensor scale"};

std::vector<std::string_view> scheme_arguments() {
  return {"format", "value_type", "symmetric", "block", "scale_type", "tensor_scale_type"};
}

/// A block of 0 is a whole row, of this length.
std::shared_ptr<const sdk::Scheme> scheme_of(const Call& call, int64_t length) {
  const auto number = [&](std::string_view name) {
    const int64_t value = call.integer(name, 0);
    require(value >= 0 && value <= UINT16_MAX, "its ", name, " cannot be ", value);
    return static_cast<uint32_t>(value);
  };
  return make_scheme({.size = sizeof(TenonScheme),
                      .format = number("format"),
                      .value_type = number("value_type"),
                      .symmetric = number("symmetric"),
                      .scale_type = number("scale_type"),
                      .tensor_scale_type = number("tensor_scale_type"),
                      .block = call.integer("block", 0),
                      .block_bytes = 0,
                      .decoder = nullptr},
                     length);
}

int64_t row_length(const View& view) {
  require(view.rank() > 0 && view.size(-1).constant(), "it needs a last axis of constant size");
  return view.size(-1).factor;
}

View quantize_op(const Call& call) {
  Graph& graph = call.graph;
  View x = plain(graph, call.inputs[0]);
  require(sdk::compute_type(graph[x].type) == TENON_TYPE_F32, "it takes floats");
  x = sdk::is_float(graph[x].type) ? x : converted(graph, x, TENON_TYPE_F32);
  const View y = graph.add_quantized({.shape = x.shape, .scheme = scheme_of(call, row_length(x))});
  return graph.add({TENON_OP_QUANTIZE, {x}, {y}});
}

View quantized_op(const Call& call) {
  Graph& graph = call.graph;
  Storage whole{.shape = call.inputs[0].shape, .name = graph[call.inputs[0]].name};
  row_length(call.inputs[0]);
  const int64_t length = call.integer("length");
  whole.shape.back() = length;
  whole.scheme = scheme_of(call, length);
  const std::array<std::optional<Storage>, 3> due = parts_of(whole);
  for (size_t i = 0; i < due.size(); ++i) {
    View part = call.input(i);
    const std::string name = text(whole.scheme->name(), graph.symbols.describe(whole.shape));
    if (!due[i]) {
      require(!part, name, " has no ", kPartNames[i]);
      continue;
    }
    require(part && !graph[part].scheme && part.shape == due[i]->shape &&
                graph[part].type == due[i]->type,
            "the ", kPartNames[i], " of ", name, " must be ", sdk::type_name(due[i]->type),
            graph.symbols.describe(due[i]->shape), ", not ", graph.describe(part));
    if (!graph.is_whole(part) || graph[part].kind == Storage::Kind::Number) {
      part = copy_into(graph, graph.add(*due[i]), part);
    }
    whole.parts[i] = part.storage;
  }
  return graph.add_quantized(std::move(whole));
}

View part_op(const Call& call, size_t number) {
  Graph& graph = call.graph;
  const View& x = call.inputs[0];
  require(graph[x].scheme && x == graph.whole(x.storage), "it takes a whole quantized value");
  require(graph[x].parts[number] != kNone, "its scheme has no ", kPartNames[number]);
  return part_view(graph, x.storage, number);
}

}  // namespace

View part_view(Graph& graph, StorageId quantized, size_t number) {
  const Storage whole = graph.storages[quantized];
  return reshape(graph, graph.whole(whole.parts[number]),
                 parts_of(whole)[number].value_or(Storage{}).shape);
}

std::shared_ptr<const sdk::Scheme> make_scheme(const TenonScheme& scheme, int64_t row_length) {
  return std::make_shared<sdk::Scheme>(
      scheme.format == TENON_FORMAT_SCALED
          ? sdk::Scheme::scaled(scheme.value_type, scheme.symmetric != 0,
                                scheme.block != 0 ? scheme.block : std::max<int64_t>(row_length, 1),
                                scheme.scale_type, scheme.tensor_scale_type)
          : sdk::Scheme::gguf(scheme.format));
}

bool decompose_dequantize(Graph& graph, const Node& node) {
  View view = node.inputs[0];
  const Storage source = graph[view];
  if (source.kind != Storage::Kind::Constant) {
    return false;
  }
  const sdk::Scheme& scheme = *source.scheme;
  const auto count =
      static_cast<int64_t>(graph.bytes(source.parts[0])) / scheme.block_bytes * scheme.block;
  const auto values = std::make_shared<std::vector<float>>(count);
  std::vector<sdk::Scalar> registers(scheme.decoder.instructions.size());
  sdk::dequantize(scheme, graph.host_parts(view.storage), 0, *values, registers);
  HostData host{reinterpret_cast<const std::byte*>(values->data()), values};
  if (const std::optional<Identity> encoded = identity_of(graph, view.storage)) {
    host.identity = derived_identity(*encoded, "decoded");
  }
  view.storage = graph
                     .add({.kind = Storage::Kind::Constant,
                           .shape = {count},
                           .name = source.name,
                           .host = host})
                     .storage;
  copy_into(graph, node.outputs[0], view);
  return true;
}

void add_quantization_ops(std::vector<Op>& ops) {
  ops.push_back({"quantize", 1, 1, scheme_arguments(), quantize_op});
  ops.push_back({"quantized", 1, 3, scheme_arguments(), quantized_op});
  ops.back().arguments.emplace_back("length");
  size_t number = 0;
  for (const std::string_view name : {"values_of", "scales_of", "tensor_scale_of"}) {
    ops.push_back(
        {name, 1, 1, {}, [part = number++](const Call& call) { return part_op(call, part); }});
  }
}

}  // namespace tenon::core
