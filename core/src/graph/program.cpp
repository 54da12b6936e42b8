#include "graph/program.hpp"

#include "graph/ops.hpp"

namespace tenon::core {

void add_program(Graph& graph, Node node, sdk::Expression code, const ProgramSettings& settings) {
  for (const sdk::Instruction& each : code.instructions) {
    require(each.opcode != TENON_IR_SYMBOL ||
                static_cast<size_t>(each.immediate) < graph.symbols.count(),
            "the graph has no symbol ", each.immediate);
  }
  node.expression = std::move(code);
  node.source = settings.source;
  node.attributes = {{TENON_ATTRIBUTE_COUNT, {settings.count.factor}},
                     {TENON_ATTRIBUTE_COUNT_SYMBOL, {settings.count.symbol + 1}},
                     {TENON_ATTRIBUTE_CUBE_SIZE, {settings.schedule.cube_size}},
                     {TENON_ATTRIBUTE_ITEMS, {settings.schedule.items}},
                     {TENON_ATTRIBUTE_VECTOR_WIDTH, {settings.schedule.vector_width}},
                     {TENON_ATTRIBUTE_NEEDS_DEVICE_SCOPE, {settings.needs_device_scope ? 1 : 0}}};
  graph.add(std::move(node));
}

std::vector<View> apply_program(Graph& graph, const std::string& name, std::vector<View> inputs,
                                const std::function<std::vector<View>()>& make_outputs,
                                sdk::Expression code, const ProgramSettings& settings) {
  const size_t node_count = graph.nodes.size();
  const size_t storage_count = graph.storages.size();
  try {
    for (View& input : inputs) {
      input = plain(graph, input);
      if (!graph.is_whole(input)) {
        input = copy_into(graph, graph.temporary(graph[input].type, input.shape), input);
      }
    }
    std::vector<View> outputs = make_outputs();
    for (const View& output : outputs) {
      require(static_cast<size_t>(output.storage) >= storage_count ||
                  (graph[output].kind == Storage::Kind::State && graph.is_whole(output)),
              "an output that is given must be a whole state");
    }
    add_program(graph, {TENON_OP_PROGRAM, std::move(inputs), outputs}, std::move(code), settings);
    for (Node& node : std::span(graph.nodes).subspan(node_count)) {
      node.label = name;
    }
    return outputs;
  } catch (const sdk::Error& error) {
    graph.nodes.resize(node_count);
    graph.storages.resize(storage_count);
    fail(TENON_INVALID_ARGUMENT, name, ": ", error.what());
  }
}

}  // namespace tenon::core
