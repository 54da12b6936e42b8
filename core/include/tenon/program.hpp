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

inline std::vector<Value> launch(const Graph& graph, const sdk::ProgramBuilder& kernel,
                                 const ProgramCall& call) {
  // The SDK puts code into the ABI's form as part of a request.
  const sdk::AbiRequest holder(
      {.nodes = {{.op = TENON_OP_PROGRAM, .expression = kernel.program()}}});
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
                             holder.get()->nodes[0].expression,
                             call.count,
                             static_cast<uint32_t>(cube_size),
                             static_cast<uint32_t>(items),
                             static_cast<uint32_t>(vector_width),
                             detail::count(inputs),
                             inputs.data(),
                             outputs.data(),
                             detail::count(outputs),
                             sizeof(TenonProgramOutput)};
  std::vector<TenonValueId> ids(outputs.size());
  check(tenon_graph_program(graph.get(), &program, ids.data()));
  std::vector<Value> results;
  for (const TenonValueId id : ids) {
    results.push_back(graph.value(id));
  }
  return results;
}

}  // namespace tenon
