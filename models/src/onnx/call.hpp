// What the lowering of one op sees. Each file of ops/ declares a family.
#pragma once

#include "onnx/file.hpp"
#include "onnx/term.hpp"

namespace tenon::models::onnx {

/// An op needs the values of this input of its own, which only the device has.
struct NotKnown {
  size_t input;
};

struct Results : Terms {
  using Terms::Terms;
  Results(Term only) : Terms{std::move(only)} {}  // NOLINT(google-explicit-constructor)
  Results(Terms all) : Terms(std::move(all)) {}   // NOLINT(google-explicit-constructor)
};

/// Only the host can run this node: see runner.hpp.
struct NeedsHost {};

/// A node's attributes. Without a default, one is required.
struct NodeReader {
  const Node& node;

  bool wants(size_t output) const {
    return output < node.outputs.size() && !node.outputs[output].empty();
  }
  bool has(std::string_view name) const { return node.attributes.contains(name); }
  const Attribute& attribute(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const {
    return integer(name, otherwise ? 1 : 0) != 0;
  }
  float real(std::string_view name, float otherwise) const;
  Shape list(std::string_view name, const Shape& otherwise) const;
  /// One of `choices`, of which the first is the default.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;
  TenonType type(std::string_view name, std::optional<TenonType> otherwise = {}) const;
  const Subgraph& subgraph(std::string_view name) const;
};

struct Call : NodeReader {
  Builder& builder;
  const Subgraph& graph;
  int64_t opset;
  Terms inputs;
  /// Lowers a branch or a body in the node's scope, on these inputs, and returns its outputs.
  std::function<Terms(const Subgraph&, const Terms&)> inline_graph;

  /// Rejects one that is left out.
  const Term& operator[](size_t number) const;
  Term optional(size_t number) const { return number < inputs.size() ? inputs[number] : Term{}; }

  // The values of inputs.
  const Numbers& numbers(size_t number) const;
  Number number(size_t number) const;
  Shape integers(size_t number) const;
  Dims sizes(size_t number) const;

  /// The attribute "axis" of input 0.
  int axis(std::optional<int64_t> otherwise = {}) const;
  /// A list that moved from an attribute to an input in some opset; empty if there is neither.
  Shape list_or_input(std::string_view name, size_t number) const;

  /// Lowers another op in this node's place. It has these attributes, and else the node's own.
  Results as(std::string_view op, Terms operands, Attributes attributes = {}) const;
};

using Lower = std::function<Results(const Call&)>;

constexpr int64_t kFirstOpset = 7;
constexpr int64_t kLastOpset = 29;

struct Held;
struct HostCall;
using RunOnHost = std::vector<Held> (*)(const HostCall&);

struct Op {
  /// Those that it knows, between spaces. A node that has another is refused.
  std::string_view attributes;
  Lower lower;
  size_t most_outputs = 1;
  int64_t first_opset = kFirstOpset;
  /// Runs a node that has no `lower`, or whose `lower` needs the host.
  RunOnHost on_host = nullptr;

  static Op hosted(std::string_view attributes, RunOnHost run, size_t most_outputs = 1) {
    return {attributes, nullptr, most_outputs, kFirstOpset, run};
  }
};
using OpTable = std::map<std::string, Op, std::less<>>;

/// Lowers an op with all its float inputs as f32, or f64. Its float results have the type of input
/// 0.
Lower in_f32(Lower lower);
/// Each once, counted from the front, in the given order.
Axes axes_within(const Shape& axes, int rank);

/// Over several axes, which stay with one element.
Term reduce(const char* op, const Term& x, Axes axes);
/// The elements that `indices` picks along one axis, at its own coordinates along the others. An
/// i64 index that is negative or out of range gives zeros.
Term gather_elements(const Term& data, const Term& indices, int axis);
/// log(1 + x), by Taylor's series where that would cancel.
Term log1p_of(const Term& x);
/// How many of start, start + step and so on come before `end`.
Dim steps_between(Sizes& sizes, Dim start, Dim end, int64_t step);
/// With `value` before and after an axis.
Term padded(const Term& x, int axis, Dim before, Dim after, const Term& value);
/// The table with `updates` put into these rows, by the graph's op "scatter_" + `how`.
Term scattered(const Term& table, const Term& rows, const Term& updates, std::string_view how);
/// A side of a product as signed bytes, with its zero point moved likewise, as i32.
struct SignedBytes {
  SignedBytes(const Term& codes, const Term& given_zero);

  Term bytes;
  Term zero;  // left out if it is known to be 0
};
/// Whether the codes of both can be multiplied as integers. The weights may have a scale for each
/// place along their axis `filters`.
bool multiply_as_integers(const Term& x, const Term& weights, int filters);

void add_constant_ops(OpTable& ops);
void add_elementwise_ops(OpTable& ops);
void add_function_ops(OpTable& ops);
void add_layout_ops(OpTable& ops);
void add_indexing_ops(OpTable& ops);
void add_reduction_ops(OpTable& ops);
void add_product_ops(OpTable& ops);
void add_norm_ops(OpTable& ops);
void add_attention_ops(OpTable& ops);
void add_window_ops(OpTable& ops);
void add_quantization_ops(OpTable& ops);
void add_quantized_ops(OpTable& ops);
void add_resize_ops(OpTable& ops);
void add_grid_sample_ops(OpTable& ops);
void add_recurrent_ops(OpTable& ops);
void add_fused_ops(OpTable& ops);
void add_control_ops(OpTable& ops);
void add_loss_ops(OpTable& ops);
void add_signal_ops(OpTable& ops);
void add_random_ops(OpTable& ops);
void add_selection_ops(OpTable& ops);
void add_sequence_ops(OpTable& ops);
void add_image_ops(OpTable& ops);
void add_mixer_ops(OpTable& ops);
/// It comes last, since it wraps others.
void add_early_ops(OpTable& ops);

}  // namespace tenon::models::onnx
