// The ops of the public API. Each file of ops/ defines a family: for each op its arguments, its
// shape rule, and how the ABI's op decomposes on a device that declines it.
#pragma once

#include <functional>

#include "graph/graph.hpp"
#include "support/error.hpp"
#include "tenon/tenon.h"

namespace tenon::core {

struct Argument {
  Dims list;
  double real = 0;
};

/// One use of an op.
struct Call {
  Graph& graph;
  std::vector<View> inputs;
  std::map<std::string, Argument, std::less<>> arguments;

  View input(size_t number) const { return number < inputs.size() ? inputs[number] : View{}; }
  /// Without a default, the argument is required.
  const Dims& list(std::string_view name) const;
  Dim size(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  double real(std::string_view name, double otherwise) const;
  TenonType type(std::optional<int64_t> otherwise = {}) const;
  /// The argument "axis", counted from the front.
  int axis(int rank, std::optional<int64_t> otherwise = {}) const;
};

/// Most ops have one, and return it as it is.
struct Results : std::vector<View> {
  Results() = default;
  Results(View only) : vector{std::move(only)} {}  // NOLINT(google-explicit-constructor)
};

struct Op {
  std::string_view name;
  size_t required_inputs;
  size_t most_inputs;
  std::vector<std::string_view> arguments;
  std::function<Results(const Call&)> build;
};

/// Adds an op, which must have so many results, to the call's graph. On an error the graph is as it
/// was, and the text names the op and its inputs.
Results apply_op(std::string_view name, const Call& call, size_t result_count = 1);

/// To and from the structs of the public API.
Dims dims_of(const Graph& graph, std::span<const TenonDim> list);
decltype(Call::arguments) arguments_of(const Graph& graph,
                                       std::span<const TenonArgument> arguments);
TenonValueInfo value_info(const Graph& graph, const View& view);

/// Adds simpler nodes that write the same outputs. Returns false if there are none.
bool decompose(Graph& graph, const Node& node);

void add_elementwise_ops(std::vector<Op>& ops);
void add_layout_ops(std::vector<Op>& ops);
void add_reduction_ops(std::vector<Op>& ops);
void add_indexing_ops(std::vector<Op>& ops);
void add_matmul_ops(std::vector<Op>& ops);
void add_quantization_ops(std::vector<Op>& ops);
void add_norm_ops(std::vector<Op>& ops);
void add_attention_ops(std::vector<Op>& ops);
void add_expert_ops(std::vector<Op>& ops);
void add_recurrence_ops(std::vector<Op>& ops);
void add_window_ops(std::vector<Op>& ops);
void add_ordering_ops(std::vector<Op>& ops);

bool decompose_reduce(Graph& graph, const Node& node);
bool decompose_gather(Graph& graph, const Node& node);
bool decompose_scatter(Graph& graph, const Node& node);
bool decompose_matmul(Graph& graph, const Node& node);
bool decompose_dequantize(Graph& graph, const Node& node);
bool decompose_quantize(Graph& graph, const Node& node);
bool decompose_norm(Graph& graph, const Node& node);
bool decompose_softmax(Graph& graph, const Node& node);
bool decompose_rope(Graph& graph, const Node& node);
bool decompose_attention(Graph& graph, const Node& node);
bool decompose_top_k(Graph& graph, const Node& node);
bool decompose_indexed_matmul(Graph& graph, const Node& node);
bool decompose_causal_convolution(Graph& graph, const Node& node);
bool decompose_linear_attention(Graph& graph, const Node& node);
bool decompose_window(Graph& graph, const Node& node);
bool decompose_sort(Graph& graph, const Node& node);
bool decompose_scan(Graph& graph, const Node& node);

// What the families build on.

using Terms = std::vector<sdk::Term>;
using Body = std::function<Terms(sdk::ExpressionBuilder&, const Terms&)>;

/// A MAP into `outputs`, to whose shape the inputs are broadcast. Returns the first output.
View map_into(Graph& graph, std::vector<View> outputs, std::vector<View> inputs, const Body& body);
/// A MAP of one f32 result, into a new temporary of this shape.
View map_to_f32(Graph& graph, const Dims& shape, std::vector<View> inputs,
                const std::function<sdk::Term(sdk::ExpressionBuilder&, const Terms&)>& body);
/// Integers that follow from the coordinates, in a new temporary of this shape.
View map_to_indices(Graph& graph, const Dims& shape,
                    const std::function<sdk::Term(sdk::ExpressionBuilder&)>& body);
/// A dense copy.
View copied(Graph& graph, const View& view);
/// Converts `source` to the type of `target`.
View copy_into(Graph& graph, const View& target, const View& source);
/// A dense copy of this type, unless the view has it already. What is broadcast stays so.
View converted(Graph& graph, const View& view, TenonType type);
/// Decodes what is quantized, and gives a number memory.
View plain(Graph& graph, const View& view);
/// A view if strides allow it, and else a copy.
View reshape(Graph& graph, const View& view, const Dims& shape);
/// A view, unless it starts at a symbolic offset. Each run checks what cannot be told to fit.
View slice(Graph& graph, const View& x, int axis, Dim start, Dim count, int64_t step = 1);
View broadcast(const Graph& graph, const View& view, const Dims& shape);
/// Whether a plugin can read this view of a quantized storage: see abi/scheme.h.
bool keeps_blocks(const Graph& graph, const View& view);
/// A scheme as the public API states it, for rows of this length.
std::shared_ptr<const sdk::Scheme> make_scheme(const TenonScheme& scheme, int64_t row_length);
/// The values, the scales or the tensor scale of a quantized storage.
View part_view(Graph& graph, StorageId quantized, size_t number);
/// Whether a compute type can take a number.
bool number_fits(double number, TenonType type);
/// The value of a size, as I64.
sdk::Term size_term(sdk::ExpressionBuilder& builder, Dim size);
/// In a type that REDUCE takes.
View reducible(Graph& graph, const View& x);
/// Along the last axis, which stays with one element.
View reduce(Graph& graph, TenonReduction kind, const View& x, TenonType type);
/// Rows of `table` along its first axis, for indices of any shape. NONE is the table's type.
View gather(Graph& graph, const View& table, const View& indices, TenonType type = TENON_TYPE_NONE);
/// The same along any axis, for indices of one axis.
View gather_along(Graph& graph, const View& table, int axis, const View& indices);
/// As one axis, of I32 or I64.
View flat_indices(Graph& graph, const View& indices);
/// The shape of the rows that these indices name.
Dims rows_shape(const Dims& indices, const View& table);
/// Refuses what is no state, and a view of one that repeats or reverses its elements.
void require_writable(const Graph& graph, const View& state, std::string_view which = "first");
/// A copy, if writing `state` could change the view while it is read.
View apart_from(Graph& graph, const View& state, const View& view);
/// f32 unless both factors have one 16-bit type, or the right one is quantized beside such a type.
TenonType product_type(const Storage& a, const Storage& b);
/// a[..., m, k] times b[..., n, k], with their batch axes broadcast.
View matmul(Graph& graph, View a, View b, TenonType type);
/// Makes a value the graph's next output.
void add_output(Graph& graph, const std::string& name, const View& view);

}  // namespace tenon::core
