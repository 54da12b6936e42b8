// From the nodes of an ONNX graph to a graph of Tenon's.
#pragma once

#include <set>

#include "onnx/call.hpp"
#include "onnx/names.hpp"
#include "onnx/promotions.hpp"

namespace tenon::models::onnx {

const OpTable& all_ops();

/// Those whose results differ from run to run.
constexpr std::string_view kRandomOps =
    "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike";

/// "Conv layer1"
std::string describe(const Node& node);

/// A node needs the values of an input of its stage.
struct NeedsValues {
  Slot* slot;
};

class Lowering {
 public:
  /// `input` gives the term of a value from before the stage.
  Lowering(int64_t opset, Names& names, Builder& builder, std::function<Term(Slot&)> input)
      : opset_(opset), names_(names), builder_(builder), input_(std::move(input)) {}

  /// Lowers nodes from `first` on, and returns the number of the one before which the stage ends:
  /// because it needs values that the stage computes, or the host.
  size_t lower_from(size_t first);
  /// With the type that the file gives it.
  Term term(const std::string& name) { return find(name).declared(); }

 private:
  const Operand& find(const std::string& name);
  Terms inline_graph(const Subgraph& graph, const Terms& inputs);
  void lower(const Subgraph& graph, const Node& node);

  int64_t opset_;
  Names& names_;
  Builder& builder_;
  std::function<Term(Slot&)> input_;
  std::unordered_map<std::string, Operand> named_;
  std::map<const Value*, Slot*> inputs_;  // by their terms' `made`
  size_t inlined_ = 0;
};

}  // namespace tenon::models::onnx
