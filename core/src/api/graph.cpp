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

Dims sizes_of(const int64_t* shape, uint32_t rank) {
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
    require(sdk::is_element_type(storage.type), storage.type, " is no element type");
    const auto same = [&](const Storage& other) {
      return other.kind == storage.kind && other.name == name;
    };
    require(storage.kind == Storage::Kind::Constant || std::ranges::none_of(graph.storages, same),
            "the name is taken");
    return storage.scheme ? graph.add_quantized(std::move(storage)) : graph.add(std::move(storage));
  } catch (const sdk::Error& error) {
    fail(TENON_INVALID_ARGUMENT, name, ": ", error.what());
  }
}

std::optional<Identity> identity_of_part(const TenonConstant& constant, size_t part,
                                         uint64_t bytes) {
  if (constant.key != nullptr && *constant.key != '\0') {
    return derived_identity(identity_of_key(constant.key), text("part ", part, " of ", bytes));
  }
  // A small one is identified by its bytes, which other graphs may have too.
  return constant.immutable != 0 && bytes > kMostHashedBytes ? std::optional(unique_identity())
                                                             : std::nullopt;
}

View add_constant(Graph& graph, const std::string& name, const TenonConstant& constant,
                  const std::shared_ptr<const void>& owner) {
  require(constant.scheme == nullptr || (constant.type == TENON_TYPE_F32 && constant.rank > 0),
          name, ": a quantized constant has the type f32, and at least one axis");
  const size_t storage_count = graph.storages.size();
  Storage storage{Storage::Kind::Constant, constant.type, sizes_of(constant.shape, constant.rank),
                  name};
  if (constant.scheme != nullptr) {
    storage.scheme = make_scheme(sdk::read_sized(constant.scheme), storage.shape.back().factor);
  }
  View view = add_named(graph, std::move(storage));
  const std::array<StorageId, 3> parts =
      graph[view].scheme ? graph[view].parts : std::array{view.storage, kNone, kNone};
  const std::array memory{constant.data, constant.scales, constant.tensor_scale};
  constexpr std::array kParts{"data", "scales", "tensor scale"};
  for (size_t i = 0; i < parts.size(); ++i) {
    const uint64_t due = parts[i] == kNone ? 0 : graph.bytes(parts[i]);
    const uint64_t offered =
        memory[i] == nullptr ? 0 : std::array{constant.data_bytes, constant.scale_bytes, due}[i];
    if (offered != due) {
      const std::string described = graph.describe(view);
      graph.storages.resize(storage_count);
      fail(TENON_INVALID_ARGUMENT, described, " needs ", due, " bytes of ", kParts[i], ", and ",
           offered, " were given");
    }
    if (parts[i] != kNone) {
      graph.storages[parts[i]].host = {static_cast<const std::byte*>(memory[i]), owner,
                                       identity_of_part(constant, i, due), constant.mapped != 0};
    }
  }
  return view;
}

sdk::Expression code_of(const TenonProgram& program, ProgramSettings& settings) {
  require((program.code == nullptr) != (program.source == nullptr),
          "a program needs either code or a source");
  if (program.source == nullptr) {
    return sdk::Expression::from_abi(program.code);
  }
  const TenonSource source = sdk::read_sized(program.source);
  settings.source = std::make_shared<sdk::NativeSource>(sdk::NativeSource{
      given_text(source.language, "language"), source.header != nullptr ? source.header : "",
      given_text(source.body, "body")});
  return {{{.opcode = TENON_IR_NATIVE, .immediate = static_cast<int64_t>(program.source_features)}},
          {}};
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

TenonStatus tenon_graph_size(TenonGraph* graph, const char* op, TenonDim a, TenonDim b,
                             TenonDim* size) {
  return api_call([&] {
    TenonDim& result = given(size, "size");
    Graph& built = given(graph, "graph").graph;
    const Dims both = dims_of(built, std::array{a, b});
    const Dim dim = built.symbols.apply(given_text(op, "op"), both[0], both[1]);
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
                     {Storage::Kind::State, type, sizes_of(shape, rank), given_text(name, "name")});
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
  return tenon_graph_apply_several(graph, op, inputs, input_count, arguments, argument_count,
                                   argument_stride, result, 1);
}

TenonStatus tenon_graph_apply_several(TenonGraph* graph, const char* op, const TenonValueId* inputs,
                                      uint32_t input_count, const TenonArgument* arguments,
                                      uint32_t argument_count, uint32_t argument_stride,
                                      TenonValueId* results, uint32_t result_count) {
  return api_call([&] {
    Graph& built = given(graph, "graph").graph;
    TenonValueId* next = given(results, result_count, "results").data();
    Call call{built, {}, {}};
    for (const TenonValueId input : given(inputs, input_count, "inputs")) {
      call.inputs.push_back(input == kNone ? View{} : view_of(*graph, input));
    }
    call.arguments =
        arguments_of(built, sdk::read_sized(given(arguments, argument_count, "arguments").data(),
                                            argument_count, argument_stride));
    for (const View& result : apply_op(given_text(op, "op"), call, result_count)) {
      *next++ = static_cast<TenonValueId>(graph->values.size());
      graph->values.push_back(result);
    }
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
    ProgramSettings settings{dims_of(built, {&call.count, 1})[0],
                             {call.cube_size, call.items, call.vector_width},
                             call.needs_device_scope != 0};
    const sdk::Expression code = code_of(call, settings);
    const std::vector<View> outputs =
        apply_program(built, given_text(call.name, "name"), inputs, make_outputs, code, settings);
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
    sdk::write_sized(&given(info, "info"), value_info(graph->graph, view));
  });
}

TenonStatus tenon_graph_opportunities(const TenonGraph* graph, TenonOpportunitySink sink,
                                      void* user) {
  return api_call([&] {
    const Graph& built = given(graph, "graph").graph;
    require(sink != nullptr, "the argument sink is NULL");
    std::vector<TenonValueId> first_value(built.storages.size(), kNone);
    for (auto id = static_cast<TenonValueId>(graph->values.size()); id-- > 0;) {
      first_value[graph->values[id].storage] = id;
    }
    const auto value_of = [&](NodeId id) {
      return first_value[built.nodes[id].outputs[0].storage];
    };
    for (const auto& [pattern, producer, consumer] : find_opportunities(built)) {
      const TenonOpportunity found{sizeof found, 0, pattern.data(), value_of(producer),
                                   value_of(consumer)};
      sink(user, &found);
    }
  });
}
