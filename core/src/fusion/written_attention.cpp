// Attention, from softmax(q k * scale + mask) v.
#include <algorithm>

#include "fusion/passes.hpp"
#include "fusion/written_scores.hpp"

namespace tenon::core {
namespace {

/// Gives matmuls' operands the axes [batch, tokens, heads, size]. The scores are [..., t, s], and
/// either matmul may have folded some of those batch axes into its rows.
class Axes {
 public:
  Axes(Symbols& symbols, const Dims& scores, const View& keys, const View& values)
      : symbols_(symbols), batch_(scores.begin(), scores.end() - 2), queries_(scores.end()[-2]) {
    const std::optional<View> k = unfolded(keys);
    const std::optional<View> v = unfolded(values);
    if (!k || !v) {
      return;
    }
    // From the end: axes whose heads share their keys, one of groups, and those of the batch.
    size_t own = batch_.size();
    while (own > 0 &&
           (batch_[own - 1] == 1 || (k->strides[own - 1] == 0 && v->strides[own - 1] == 0))) {
      --own;
    }
    const size_t outer = own > 0 && batch_[own - 1].constant() ? own - 1 : own;
    sequences_ = symbols.product(std::span(batch_).first(outer));
    heads_ = symbols.product(std::span(batch_).subspan(outer));
    const Dim groups = outer < own ? batch_[outer] : 1;
    for (auto [view, result] : {std::pair(*k, &keys_), std::pair(*v, &values_)}) {
      std::fill(view.shape.begin() + static_cast<ptrdiff_t>(own), view.shape.end() - 2, 1);
      *result = by_token(view, groups, view.size(-2));
    }
  }

  const View& keys() const { return keys_; }
  const View& values() const { return values_; }
  bool fit() const { return keys_ && values_ && heads_.constant() && heads_.factor > 0; }
  /// For the queries, the mask and the result.
  View of_queries(const View& view) const { return by_token(view, heads_, queries_); }

 private:
  View by_token(const View& view, Dim heads, Dim tokens) const {
    const std::optional<View> split =
        reshaped(symbols_, view, {sequences_, heads, tokens, view.size(-1)});
    return split ? permuted(*split, {0, 2, 1, 3}) : View{};
  }

  /// A right side, broadcast again along the axes that its matmul folded.
  std::optional<View> unfolded(const View& right) const {
    Dims whole = batch_;
    whole.insert(whole.end(), {right.size(-2), right.size(-1)});
    Dims folded = whole;
    for (size_t kept = batch_.size(); symbols_.product(folded) != symbols_.product(right.shape);
         folded[--kept] = 1) {
      if (kept == 0) {
        return std::nullopt;
      }
    }
    const std::optional<View> view = reshaped(symbols_, right, folded);
    return view ? broadcast_to(*view, whole) : std::nullopt;
  }

  Symbols& symbols_;
  Dims batch_;
  Dim queries_;
  Dim sequences_;
  Dim heads_;
  View keys_;
  View values_;
};

}  // namespace

std::vector<Node> as_attention(Graph& graph, const Order& order, const Node& matmul) {
  const Node* softmax = softmax_behind(graph, order, matmul.inputs[0]);
  const std::optional<Scores> found =
      softmax != nullptr ? Scores::behind(graph, order, *softmax) : std::nullopt;
  if (!found || found->shape.size() < 2) {
    return {};
  }
  const Dims& scores = found->shape;
  const Node* first = found->product;
  const View& q = first->inputs[0];
  const View& k = first->inputs[1];
  const View v =
      with_axis_moved(matmul.inputs[1], matmul.inputs[1].rank() - 1, matmul.inputs[1].rank() - 2);
  const auto suits = [&](const View& view) {
    return sdk::is_float(graph[view].type) && !graph[view].scheme && view.size(-1).constant() &&
           view.size(-1) != 0;
  };
  // A state must not be written between the first product and the second.
  const auto stays = [&](const View& view) {
    return graph[view].kind != Storage::Kind::State ||
           order.last_writer(view.storage) < first - graph.nodes.data();
  };
  if (!suits(q) || !suits(k) || !suits(v) || !stays(q) || !stays(k) ||
      k.size(-2) != scores.back() || v.size(-2) != scores.back() ||
      softmax->inputs[0].size(-1) != scores.back() || graph.symbols.product(scores) == 0) {
    return {};
  }
  const Axes axes(graph.symbols, scores, k, v);
  if (!axes.fit()) {
    return {};
  }
  Node node{TENON_OP_ATTENTION,
            {axes.of_queries(q), axes.keys(), axes.values()},
            {axes.of_queries(matmul.outputs[0])},
            {{TENON_ATTRIBUTE_SCALE, {.real = found->scale}}}};
  std::vector<Node> nodes;
  const std::optional<View> mask = found->mask(graph, nodes);
  if (!mask || !node.inputs[0] || !node.outputs[0]) {
    return {};
  }
  if (*mask) {
    const View by_token = axes.of_queries(*mask);
    if (!by_token) {
      return {};
    }
    node.inputs.insert(node.inputs.end(), {View{}, permuted(by_token, {0, 2, 1, 3})});
  }
  found->pin(graph);
  nodes.push_back(std::move(node));
  return nodes;
}

}  // namespace tenon::core
