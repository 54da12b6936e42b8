// The C++ layer over program.h. A program is written with the SDK's builder: link Tenon::sdk too.
#pragma once

#include "tenon/graph.hpp"
#include "tenon/program.h"
#include "tenon/sdk/program_builder.hpp"

namespace tenon {

struct ProgramOutput {
  TenonType type = TENON_TYPE_F32;
  Dims shape{};
  Value state{};  // instead of the other two
};

struct ProgramCall {
  std::string name;
  std::vector<Value> inputs;
  std::vector<ProgramOutput> outputs;
  Dim count;
  sdk::CubeSchedule schedule{0, 0, 0};
  bool needs_device_scope = false;
};

/// A kernel in one device's language, as TenonSource has it.
struct SourceKernel {
  std::string language;
  std::string body;
  std::string header{};
  uint64_t features = 0;
};

namespace detail {

inline std::vector<Value> launch(const Graph& graph, const ProgramCall& call,
                                 const TenonExpression* code, const TenonSource* source,
                                 uint64_t source_features) {
  std::vector<TenonValueId> inputs;
  for (const Value& input : call.inputs) {
    inputs.push_back(graph.id_of(input));
  }
  std::vector<std::vector<TenonDim>> shapes;
  std::vector<TenonProgramOutput> outputs;
  for (const ProgramOutput& each : call.outputs) {
    const auto& shape = shapes.emplace_back(each.shape.begin(), each.shape.end());
    outputs.push_back({sizeof(TenonProgramOutput), graph.id_of(each.state), each.type,
                       detail::count(shape), shape.data()});
  }
  const auto [cube_size, items, vector_width] = call.schedule;
  const TenonProgram program{sizeof program,
                             call.needs_device_scope ? 1U : 0U,
                             call.name.c_str(),
                             code,
                             call.count,
                             static_cast<uint32_t>(cube_size),
                             static_cast<uint32_t>(items),
                             static_cast<uint32_t>(vector_width),
                             detail::count(inputs),
                             inputs.data(),
                             outputs.data(),
                             detail::count(outputs),
                             sizeof(TenonProgramOutput),
                             source,
                             source_features};
  std::vector<TenonValueId> ids(outputs.size());
  check(tenon_graph_program(graph.get(), &program, ids.data()));
  std::vector<Value> results;
  for (const TenonValueId id : ids) {
    results.push_back(graph.value(id));
  }
  return results;
}

}  // namespace detail

inline std::vector<Value> launch(const Graph& graph, const sdk::ProgramBuilder& kernel,
                                 const ProgramCall& call) {
  // The SDK puts code into the ABI's form as part of a request.
  const sdk::AbiRequest holder(
      {.nodes = {{.op = TENON_OP_PROGRAM, .expression = kernel.program()}}});
  return detail::launch(graph, call, holder.get()->nodes[0].expression, nullptr, 0);
}

inline std::vector<Value> launch(const Graph& graph, const SourceKernel& kernel,
                                 const ProgramCall& call) {
  const TenonSource source{sizeof source, 0, kernel.language.c_str(), kernel.header.c_str(),
                           kernel.body.c_str()};
  return detail::launch(graph, call, nullptr, &source, kernel.features);
}

inline Tensor build_scene(const Tensor& triangles) {
  TenonTensor* scene = nullptr;
  check(tenon_scene_create(triangles.get(), &scene));
  return Tensor(scene);
}

}  // namespace tenon
