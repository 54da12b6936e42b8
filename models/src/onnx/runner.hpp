// Runs a graph: stage by stage, and between them the nodes that only the host can run. Those are
// the ops whose result's size depends on data, the ops on sequences, and the branches and loops
// that cannot be written out.
#pragma once

#include "onnx/call.hpp"
#include "onnx/stage.hpp"

namespace tenon::models::onnx {

using Helds = std::vector<Held>;

class Runner {
 public:
  Runner(Setting& setting, const Subgraph& graph, Names* outer)
      : setting_(setting), names_(graph, outer) {}

  /// For the model's own graph, as tenon_onnx_session_run.
  void run(std::span<const TenonTensor* const> inputs, std::span<TenonTensor*> results);
  /// For a branch or a body.
  Helds run(const Helds& inputs);
  /// That of a graph within one of its nodes.
  Runner& inner(const Subgraph& graph);

 private:
  void run_nodes(std::span<TenonTensor*> results);
  void run_on_host(const Node& node);
  const Held& value(const std::string& name);

  Setting& setting_;
  Names names_;
  std::map<size_t, Stage> stages_;  // by their first nodes
  std::map<const Subgraph*, std::unique_ptr<Runner>> inner_;
};

/// What an op sees that runs on the host.
struct HostCall : NodeReader {
  Runner& runner;
  int64_t opset;
  Helds inputs;

  /// Rejects one that is left out.
  const Held& operator[](size_t number) const {
    require(given(number), "input ", number, " is missing");
    return inputs[number];
  }
  bool given(size_t number) const { return number < inputs.size() && inputs[number]; }
  /// The one element of an input.
  long double number(size_t input) const {
    require(count_of((*this)[input].shape()) == 1, "input ", input, " must have one element");
    return inputs[input].on_host().at(0);
  }
};

}  // namespace tenon::models::onnx
