// A program of the kernel IR, as a node of a graph.
#pragma once

#include <functional>

#include "graph/graph.hpp"
#include "tenon/sdk/program.hpp"

namespace tenon::core {

struct ProgramSettings {
  Dim count = 0;
  sdk::CubeSchedule schedule{0, 0, 0};  // what is 0 is the plugin's to choose
  bool needs_device_scope = false;
  std::shared_ptr<const sdk::NativeSource> source{};
};

/// Adds a node that has its operands. The code names symbols by their numbers in the graph.
void add_program(Graph& graph, Node node, sdk::Expression code, const ProgramSettings& settings);

/// A user's program: its inputs are made dense, and each output is a dense state or a new
/// temporary. On an error the graph is as it was.
std::vector<View> apply_program(Graph& graph, const std::string& name, std::vector<View> inputs,
                                const std::function<std::vector<View>()>& make_outputs,
                                sdk::Expression code, const ProgramSettings& settings);

}  // namespace tenon::core
