// What each op needs so that padding does not change its result.
#include <algorithm>
#include <cmath>
#include <utility>

#include "fusion/fusion.hpp"
#include "padding/operands.hpp"
#include "tenon/abi/program.h"

namespace tenon::core {
namespace {

/// ATTENTION's inputs.
enum : size_t { kQueries, kKeys, kValues, kLengths, kMask, kPages };

double identity_of(const Node& reduction) {
  switch (reduction.attribute(TENON_ATTRIBUTE_REDUCTION).integer) {
    case TENON_REDUCE_SUM:
      return 0;
    case TENON_REDUCE_PRODUCT:
      return 1;
    case TENON_REDUCE_MAXIMUM:
    case TENON_REDUCE_ARG_MAXIMUM:
      return -HUGE_VAL;
    default:
      return HUGE_VAL;
  }
}

/// Each size, stride and symbol that a node depends on.
Dims dims_in(const Graph& graph, const Node& node) {
  Dims dims{Dim(1, node.attribute(TENON_ATTRIBUTE_COUNT_SYMBOL).integer - 1)};
  for (const std::vector<View>* views : {&node.inputs, &node.outputs}) {
    for (const View& view : *views) {
      dims.insert(dims.end(), view.shape.begin(), view.shape.end());
      dims.insert(dims.end(), view.strides.begin(), view.strides.end());
    }
  }
  for (const sdk::Instruction& each : node.expression.instructions) {
    if (each.opcode == TENON_IR_SYMBOL) {
      dims.emplace_back(1, each.immediate);
    }
  }
  for (const int64_t symbol : node.source ? graph.symbols.declared() : std::vector<int64_t>()) {
    dims.emplace_back(1, symbol);
  }
  return dims;
}

class Padder {
 public:
  Padder(Graph& graph, Padding& padding)
      : graph_(graph), padding_(padding), operands_(graph, padding) {}

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      // These ops have no rules of their own, and their parts do.
      if (node.op >= TENON_OP_TOP_K && any_padded(dims_in(graph_, node))) {
        std::ranges::move(parts_of(node), std::back_inserter(graph_.nodes));
      } else {
        graph_.nodes.push_back(std::move(node));
      }
    }
    for (Node& node : graph_.nodes) {
      merge_leading_axes(node);
      if (any_padded(dims_in(graph_, node)) && !can_pad(node)) {
        keep_exact(node);
      }
    }
    for (Node& node : std::exchange(graph_.nodes, {})) {
      add(std::move(node));
    }
  }

 private:
  bool any_padded(const Dims& dims) const {
    return std::ranges::any_of(dims, [&](Dim dim) { return operands_.is_padded(dim); });
  }

  /// [batch, length, width] needs a padded copy, and [batch * length, width] does not.
  void merge_leading_axes(Node& node) {
    const bool by_rows =
        is_row_op(node.op) || node.op == TENON_OP_QUANTIZE || node.op == TENON_OP_DEQUANTIZE;
    if (!by_rows && (node.op != TENON_OP_MAP || node.expression.uses(TENON_IR_COORDINATE))) {
      return;
    }
    const Dims shape = node.outputs[0].shape;
    auto count = std::ssize(shape) - (by_rows ? 1 : 0);
    while (count > 0 && !operands_.is_padded(shape[count - 1])) {
      --count;
    }
    if (count < 2) {
      return;
    }
    Node merged = node;
    const std::span<View> inputs = std::span(merged.inputs).first(by_rows ? 1 : node.inputs.size());
    const auto merge = [&](View& view) { return merge_first_axes(view, count); };
    if (std::ranges::all_of(inputs, merge) && std::ranges::all_of(merged.outputs, merge)) {
      node = std::move(merged);
    }
  }

  bool merge_first_axes(View& view, int64_t count) {
    const View first{view.storage, Dims(view.shape.begin(), view.shape.begin() + count),
                     Dims(view.strides.begin(), view.strides.begin() + count)};
    const Dim size = graph_.symbols.product(first.shape);
    const std::optional<View> merged = reshaped(graph_.symbols, first, {size});
    if (!merged || size == 0) {
      return false;
    }
    view.shape.erase(view.shape.begin() + 1, view.shape.begin() + count);
    view.strides.erase(view.strides.begin() + 1, view.strides.begin() + count);
    view.shape[0] = size;
    view.strides[0] = merged->strides[0];
    return keeps_blocks(graph_, view);
  }

  bool can_pad(const Node& node) const {
    // Quantized values cannot be gathered or masked as they are.
    for (const View& input : node.inputs) {
      if (input && graph_[input].scheme &&
          (!operands_.reads_in_place(input) ||
           (node.op == TENON_OP_MATMUL && operands_.is_padded(input.size(-1))))) {
        return false;
      }
    }
    const View& output = node.outputs[0];
    switch (node.op) {
      case TENON_OP_QUANTIZE:
        return operands_.writes_in_place(output) &&
               graph_[output].scheme->tensor_scale_type == TENON_TYPE_NONE;
      case TENON_OP_SCATTER:
        return operands_.reads_in_place(output) &&
               !any_padded(Dims(output.shape.begin() + 1, output.shape.end()));
      case TENON_OP_ATTENTION:
        return node.attribute(TENON_ATTRIBUTE_RAGGED).integer == 0 &&
               (!node.input(kPages) || !operands_.is_padded(node.inputs[kKeys].shape[0]));
      default:
        return node.op < TENON_OP_PROGRAM;
    }
  }

  void keep_exact(Node& node) {
    node.reason = "it cannot be padded, so each size has a plan of its own";
    for (const Dim dim : dims_in(graph_, node)) {
      const std::vector<int64_t> symbols = graph_.symbols.factors_of(dim);
      padding_.exact.insert(symbols.begin(), symbols.end());
    }
  }

  std::vector<Node> parts_of(const Node& whole) {
    const auto first = std::ssize(graph_.nodes);
    decompose(graph_, whole);
    std::vector<Node> parts(graph_.nodes.begin() + first, graph_.nodes.end());
    graph_.nodes.resize(first);
    for (Node& part : parts) {
      part.label = whole.label;
      part.block = whole.block;
    }
    return parts;
  }

  /// A norm divides by the true length of its row, which only its parts can be told.
  void add_in_parts(const Node& norm) {
    for (Node& part : parts_of(norm)) {
      add(std::move(part));
    }
  }

  /// A query's position counts back from the last one, so the true queries must come last.
  bool pads_queries_in_front(const Node& node) const {
    return node.op == TENON_OP_ATTENTION && operands_.is_padded(node.inputs[kQueries].shape[1]) &&
           (node.attribute(TENON_ATTRIBUTE_CAUSAL).integer != 0 ||
            node.attribute(TENON_ATTRIBUTE_WINDOW).integer != 0);
  }

  void hide_padded_keys(Node& attention) {
    std::vector<View>& inputs = attention.inputs;
    inputs.resize(std::max<size_t>(inputs.size(), kPages + 1));
    const Dim keys = graph_.symbols.multiply(inputs[kKeys].shape[1],
                                             inputs[kPages] ? inputs[kPages].shape[1] : 1);
    if (operands_.is_padded(keys)) {
      inputs[kLengths] = operands_.clamped(inputs[kLengths], inputs[kQueries].shape[0], keys);
      inputs[kMask] = inputs[kMask] ? operands_.masked(inputs[kMask], 3, 0) : View{};
    }
  }

  /// Where an op combines or picks elements along an axis, it must not see that axis's padding.
  void hide_padding(Node& node) {
    std::vector<View>& inputs = node.inputs;
    const auto mask_rows = [&](View& view, double filler) {
      view = operands_.masked(view, view.rank() - 1, filler);
    };
    switch (node.op) {
      case TENON_OP_MAP:
        operands_.read_true_symbols(node);
        break;
      case TENON_OP_REDUCE:
        mask_rows(inputs[0], identity_of(node));
        break;
      case TENON_OP_SOFTMAX:
        mask_rows(inputs[0], -HUGE_VAL);
        break;
      case TENON_OP_MATMUL:
        mask_rows(inputs[0], 0);
        mask_rows(inputs[1], 0);
        break;
      case TENON_OP_GATHER:
        if (const Dim rows = inputs[0].shape[0]; operands_.is_padded(rows)) {
          inputs[1] = operands_.guarded(inputs[1], rows);
        }
        break;
      case TENON_OP_SCATTER:
        if (const Dim rows = node.outputs[0].shape[0]; any_padded({rows, inputs[1].shape[0]})) {
          inputs[1] = operands_.guarded(inputs[1], rows);
        }
        break;
      case TENON_OP_ATTENTION:
        hide_padded_keys(node);
        break;
      default:
        break;
    }
  }

  void add(Node node) {
    if ((node.op == TENON_OP_RMS_NORM || node.op == TENON_OP_LAYER_NORM) &&
        operands_.is_padded(node.inputs[0].size(-1))) {
      add_in_parts(node);
      return;
    }
    const size_t first = graph_.nodes.size();
    const bool in_front = pads_queries_in_front(node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const int query_axis = i == kQueries ? 1 : i == kMask ? 2 : kNone;
      node.inputs[i] = operands_.readable(node.inputs[i], in_front ? query_axis : kNone);
    }
    hide_padding(node);
    const std::vector<View> targets = node.outputs;
    for (View& output : node.outputs) {
      if (in_front || (node.op != TENON_OP_SCATTER && !operands_.writes_in_place(output))) {
        output = graph_.temporary(graph_[output].type, output.shape);
      }
    }
    const size_t own = graph_.nodes.size();
    graph_.nodes.push_back(node);
    for (size_t i = 0; i < targets.size(); ++i) {
      if (node.outputs[i].storage != targets[i].storage) {
        operands_.write_back(node.outputs[i], targets[i], in_front ? 1 : kNone);
      }
    }
    for (size_t i = first; i < graph_.nodes.size(); ++i) {
      graph_.nodes[i].label = i < own ? "pad" : i > own ? "unpad" : node.label;
      graph_.nodes[i].block = node.block;
    }
  }

  Graph& graph_;
  Padding& padding_;
  Operands operands_;
};

}  // namespace

void pad_graph(Graph& graph, bool all_exact) {
  const auto padding = std::make_shared<Padding>();
  padding->sizes = graph
                       .add({.kind = Storage::Kind::Input,
                             .type = TENON_TYPE_I64,
                             .shape = {static_cast<int64_t>(graph.symbols.count())},
                             .name = "sizes"})
                       .storage;
  for (const int64_t symbol : graph.symbols.declared()) {
    if (const sdk::Symbol range = graph.symbols.range(symbol);
        all_exact || range.minimum == range.maximum) {
      padding->exact.insert(symbol);
    }
  }
  // A sum of padded sizes would not be the padded sum.
  for (auto symbol = static_cast<int64_t>(graph.symbols.count()); symbol-- > 0;) {
    for (const int64_t term : graph.symbols.terms_of(symbol)) {
      const std::vector<int64_t> factors = graph.symbols.factors_of({1, term});
      padding->exact.insert(factors.begin(), factors.end());
      padding->exact.insert(symbol);
    }
  }
  Padder(graph, *padding).run();
  // The layers of a model share their indices and masks.
  remove_common_subexpressions(graph);
  graph.padding = padding;
}

}  // namespace tenon::core
