// The C API: graphs.
#include <algorithm>

#include "api/handles.hpp"
#include "graph/ops.hpp"
#include "graph/program.hpp"
#include "tenon/program.h"
#include "tenon/sdk/sized.hpp"

using namespace tenon;
using namespace tenon::core;

namespace {

Dims dims_of(const Graph& graph, std::span<const TenonDim> list) {
  Dims dims;
  for (const TenonDim dim : list) {
    require(dim.symbol >= kNone && dim.symbol < static_cast<int64_t>(graph.symbols.count()),
            "the graph has no symbol ", dim.symbol);
    dims.emplace_back(dim.factor, dim.factor == 0 ? kNone : dim.symbol);
  }
  return dims;
}

Dims dims_of(const int64_t* shape, uint32_t rank) {
  const std::span sizes = given(shape, rank, "shape");
  return {sizes.begin(), sizes.end()};
}

const View& view_of(const TenonGraph& handle, TenonValueId value) {
  require(value >= 0 && value < std::ssize(handle.values), "the graph has no value ", value);
  return handle.values[value];
}

/// Adds the value that `make` returns.
template <class Make>
TenonStatus add_value(TenonGraph* handle, TenonValueId* value, Make&& make) {
  return api_call([&] {
    TenonValueId& result = given(value, "value");
    std::vector<View>& values = given(handle, "graph").values;
    values.push_back(make(handle->graph));
    result = static_cast<TenonValueId>(values.size() - 1);
  });
}

View add_named(Graph& graph, Storage storage) {
  const std::string name = storage.name;
  try {
    require(storage.type >= TENON_TYPE_F32 && storage.type <= TENON_TYPE_I64, storage.type,
            " is no element type");
    const auto same = [&](const Storage& other) {
      return other.kind == storage.kind && other.name == name;
    };
    require(storage.kind == Storage::Kind::Constant || std::ranges::none_of(graph.storages, same),
            "the name is taken");
    return graph.add(std::move(storage));
  } catch (const sdk::Error& error) {
    fail(TENON_INVALID_ARGUMENT, name, ": ", error.what());
  }
}

std::shared_ptr<const sdk::Scheme> scheme_of(const TenonScheme* given_scheme) {
  const TenonScheme scheme = sdk::read_sized(given_scheme);
  return std::make_shared<sdk::Scheme>(
      scheme.format == TENON_FORMAT_SCALED
          ? sdk::Scheme::scaled(scheme.value_type, scheme.symmetric != 0, scheme.block,
                                scheme.scale_type, scheme.tensor_scale_type)
          : sdk::Scheme::gguf(scheme.format));
}

View add_constant(Graph& graph, const std::string& name, const TenonConstant& constant,
                  std::shared_ptr<const void> owner) {
  const auto bytes = [](const void* memory) { return static_cast<const std::byte*>(memory); };
  require(constant.scheme == nullptr || (constant.type == TENON_TYPE_F32 && constant.rank > 0),
          name, ": a quantized constant has the type f32, and at least one axis");
  View view = add_named(
      graph, {.kind = Storage::Kind::Constant,
              .type = constant.type,
              .shape = dims_of(constant.shape, constant.rank),
              .name = name,
              .scheme = constant.scheme != nullptr ? scheme_of(constant.scheme) : nullptr,
              .host = {{bytes(constant.data), bytes(constant.scales), bytes(constant.tensor_scale)},
                       std::move(owner)}});
  const Extent extent = graph.extent(view.storage);
  const std::array<uint64_t, 3> offered{constant.data != nullptr ? constant.data_bytes : 0,
                                        constant.scales != nullptr ? constant.scale_bytes : 0,
                                        constant.tensor_scale != nullptr ? extent.bytes[2] : 0};
  constexpr std::array kParts{"data", "scales", "tensor scale"};
  for (size_t part = 0; part < kParts.size(); ++part) {
    if (offered[part] != extent.bytes[part]) {
      const std::string described = graph.describe(view);
      graph.storages.pop_back();
      fail(TENON_INVALID_ARGUMENT, described, " needs ", extent.bytes[part], " bytes of ",
           kParts[part], ", and ", offered[part], " were given");
    }
  }
  return view;
}

}  // namespace

TenonStatus tenon_graph_create(TenonGraph** graph) {
  return api_call([&] {
    TenonGraph*& result = given(graph, "graph");
    result = new TenonGraph;
  });
}

void tenon_graph_release(TenonGraph* graph) { delete graph; }

TenonStatus tenon_graph_symbol(TenonGraph* graph, const char* name, int64_t minimum,
                               int64_t maximum, TenonDim* size) {
  return api_call([&] {
    TenonDim& result = given(size, "size");
    const Dim dim =
        given(graph, "graph").graph.symbols.declare(given_text(name, "name"), minimum, maximum);
    result = {dim.factor, dim.symbol};
  });
}

TenonStatus tenon_graph_input(TenonGraph* graph, const char* name, TenonType type,
                              const TenonDim* shape, uint32_t rank, TenonValueId* value) {
  return add_value(graph, value, [&](Graph& built) {
    View view =
        add_named(built, {Storage::Kind::Input, type, dims_of(built, given(shape, rank, "shape")),
                          given_text(name, "name")});
    built.inputs.push_back(view.storage);
    return view;
  });
}

TenonStatus tenon_graph_state(TenonGraph* graph, const char* name, TenonType type,
                              const int64_t* shape, uint32_t rank, TenonValueId* value) {
  return add_value(graph, value, [&](Graph& built) {
    return add_named(built,
                     {Storage::Kind::State, type, dims_of(shape, rank), given_text(name, "name")});
  });
}

TenonStatus tenon_graph_constant(TenonGraph* graph, const char* name, const TenonConstant* constant,
                                 TenonValueId* value) {
  TenonConstant copy{};
  std::shared_ptr<const void> owner;
  const TenonStatus status = api_call([&] {
    copy = sdk::read_sized(&given(constant, "constant"));
    if (copy.release != nullptr) {
      owner = std::shared_ptr<void>(copy.release_user, copy.release);
    }
  });
  return status != TENON_OK ? status : add_value(graph, value, [&](Graph& built) {
    return add_constant(built, given_text(name, "name"), copy, owner);
  });
}

TenonStatus tenon_graph_number(TenonGraph* graph, double number, TenonValueId* value) {
  return add_value(graph, value, [&](Graph& built) {
    return built.add({.kind = Storage::Kind::Number, .number = number});
  });
}

TenonStatus tenon_graph_apply(TenonGraph* graph, const char* op, const TenonValueId* inputs,
                              uint32_t input_count, const TenonArgument* arguments,
                              uint32_t argument_count, uint32_t argument_stride,
                              TenonValueId* result) {
  return add_value(graph, result, [&](Graph& built) {
    Call call{built, {}, {}};
    for (const TenonValueId input : given(inputs, input_count, "inputs")) {
      call.inputs.push_back(input == kNone ? View{} : view_of(*graph, input));
    }
    for (const TenonArgument& each :
         sdk::read_sized(given(arguments, argument_count, "arguments").data(), argument_count,
                         argument_stride)) {
      call.arguments[given_text(each.name, "name")] = {
          dims_of(built, given(each.list, each.count, "list")), each.real};
    }
    return apply_op(given_text(op, "op"), call);
  });
}

TenonStatus tenon_graph_program(TenonGraph* graph, const TenonProgram* program,
                                TenonValueId* results) {
  return api_call([&] {
    Graph& built = given(graph, "graph").graph;
    const TenonProgram call = sdk::read_sized(&given(program, "program"));
    const std::span ids = given(results, call.output_count, "results");
    std::vector<View> inputs;
    for (const TenonValueId input : given(call.inputs, call.input_count, "inputs")) {
      inputs.push_back(view_of(*graph, input));
    }
    const auto make_outputs = [&] {
      std::vector<View> outputs;
      for (const TenonProgramOutput& each :
           sdk::read_sized(given(call.outputs, call.output_count, "outputs").data(),
                           call.output_count, call.output_stride)) {
        outputs.push_back(
            each.state != kNone
                ? view_of(*graph, each.state)
                : built.temporary(each.type,
                                  dims_of(built, given(each.shape, each.rank, "shape"))));
      }
      return outputs;
    };
    const ProgramSettings settings{dims_of(built, {&call.count, 1})[0],
                                   {call.cube_size, call.items, call.vector_width},
                                   call.needs_device_scope != 0};
    const std::vector<View> outputs =
        apply_program(built, given_text(call.name, "name"), inputs, make_outputs,
                      sdk::Expression::from_abi(call.code), settings);
    for (size_t i = 0; i < outputs.size(); ++i) {
      ids[i] = static_cast<TenonValueId>(graph->values.size());
      graph->values.push_back(outputs[i]);
    }
  });
}

TenonStatus tenon_graph_output(TenonGraph* graph, const char* name, TenonValueId value) {
  return api_call([&] {
    const View& view = view_of(given(graph, "graph"), value);
    add_output(graph->graph, given_text(name, "name"), view);
  });
}

TenonStatus tenon_graph_value_info(const TenonGraph* graph, TenonValueId value,
                                   TenonValueInfo* info) {
  return api_call([&] {
    const View& view = view_of(given(graph, "graph"), value);
    TenonValueInfo filled{};
    filled.type = graph->graph[view].type;
    filled.rank = view.rank();
    std::ranges::transform(view.shape, filled.shape,
                           [](Dim dim) { return TenonDim{dim.factor, dim.symbol}; });
    sdk::write_sized(&given(info, "info"), filled);
  });
}
