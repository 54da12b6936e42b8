#include "onnx/runner.hpp"

#include "onnx/lowering.hpp"

namespace tenon::models::onnx {

void Runner::run(std::span<const TenonTensor* const> inputs, std::span<TenonTensor*> results) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    names_[names_.graph.inputs[i].name].held = {inputs[i]};
  }
  run_nodes(results);
}

Helds Runner::run(const Helds& inputs) {
  setting_.context.report("running", 0, 1);  // a loop may never end
  require(inputs.size() == names_.graph.inputs.size(), "its graph must have ", inputs.size(),
          " inputs");
  for (size_t i = 0; i < inputs.size(); ++i) {
    // What a loop carries differs from turn to turn, and may grow.
    Held& held = names_[names_.graph.inputs[i].name].held;
    Held next = inputs[i];
    next.known = false;
    if (held && !held.items && !next.items && held.shape().size() == next.shape().size()) {
      next.varying_axes.resize(next.shape().size());
      held.varying_axes.resize(next.shape().size());
      for (size_t axis = 0; axis < next.varying_axes.size(); ++axis) {
        next.varying_axes[axis] = next.varying_axes[axis] || held.varying_axes[axis] ||
                                  held.shape()[axis] != next.shape()[axis];
      }
    }
    held = std::move(next);
  }
  run_nodes({});
  Helds outputs;
  for (const Port& port : names_.graph.outputs) {
    outputs.push_back(value(port.name));
  }
  return outputs;
}

Runner& Runner::inner(const Subgraph& graph) {
  std::unique_ptr<Runner>& runner = inner_[&graph];
  if (!runner) {
    runner = std::make_unique<Runner>(setting_, graph, &names_);
  }
  return *runner;
}

void Runner::run_nodes(std::span<TenonTensor*> results) {
  const std::vector<Node>& nodes = names_.graph.nodes;
  for (size_t first = 0;;) {
    const size_t end =
        stages_.try_emplace(first, setting_, names_, first).first->second.run(results);
    if (end == nodes.size()) {
      return;
    }
    if (end == first || !all_ops().at(nodes[end].op).lower) {
      run_on_host(nodes[end]);
      first = end + 1;
    } else {
      first = end;
    }
  }
}

const Held& Runner::value(const std::string& name) {
  Slot& slot = names_[name];
  compute_constant(setting_, names_, slot);
  require(static_cast<bool>(slot.held), "nothing before it gives the value ", name);
  return slot.held;
}

void Runner::run_on_host(const Node& node) {
  try {
    const auto run_op = all_ops().at(node.op).on_host;
    require(run_op != nullptr, "its inputs must be tensors");
    HostCall call{{node}, *this, setting_.file->opset, {}};
    for (const std::string& name : node.inputs) {
      call.inputs.push_back(name.empty() ? Held{} : value(name));
    }
    const Helds results = run_op(call);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (call.wants(i)) {
        require(i < results.size(), "it has no output ", i);
        names_[node.outputs[i]].held = results[i];
      }
    }
  } catch (const Error& error) {
    throw Error(error.status(), text(describe(node), ": ", error.what()));
  }
}

}  // namespace tenon::models::onnx
