// Ops that carry a state from token to token: the causal convolution, and linear attention.
#include "graph/ops.hpp"

namespace tenon::core {
namespace {

using sdk::Term;

/// Its exponential is 0, as that of -infinity is, and its product with 0 is not NaN.
constexpr double kLeastLogDecay = -1e4;

/// Input `number` of a recurrence, as a plugin may read it while it writes the state.
View input_beside(const Call& call, const View& state, size_t number) {
  return apart_from(call.graph, state, plain(call.graph, call.input(number)));
}

/// A list of slots. Without one, each sequence has the slot of its own number.
View slots_of(const Call& call, const View& state, size_t number) {
  if (call.input(number)) {
    return input_beside(call, state, number);
  }
  Graph& graph = call.graph;
  const Dim sequences = call.inputs[0].shape[0];
  require(graph.symbols.largest(sequences) <= graph.symbols.largest(state.shape[0]),
          "its state needs a slot for each sequence");
  return map_into(
      graph, {graph.temporary(TENON_TYPE_I32, {sequences})}, {},
      [](auto& b, const Terms&) { return Terms{cast(b.coordinate(0), TENON_TYPE_I32)}; });
}

View causal_convolution_op(const Call& call) {
  Graph& graph = call.graph;
  const View& state = call.inputs[2];
  require_writable(graph, state, "third");
  require(call.inputs[0].rank() == 3 && state.rank() == 3,
          "it takes [batch, tokens, channels], and a state [slots, rows, channels]");
  const View x = input_beside(call, state, 0);
  return graph.add(
      {TENON_OP_CAUSAL_CONVOLUTION,
       {x, input_beside(call, state, 1), slots_of(call, state, 3), slots_of(call, state, 4)},
       {graph.temporary(graph[x].type, x.shape), state},
       {{TENON_ATTRIBUTE_DILATION, {call.integer("dilation", 1)}}}});
}

View linear_attention_op(const Call& call) {
  Graph& graph = call.graph;
  const View& state = call.inputs[4];
  require_writable(graph, state, "fifth");
  require(call.inputs[0].rank() == 4 && state.rank() == 4,
          "it takes [batch, tokens, heads, head size], and a state [slots, heads, e, d]");
  const auto input = [&](size_t number) { return input_beside(call, state, number); };
  const View v = input(2);
  return graph.add(
      {TENON_OP_LINEAR_ATTENTION,
       {input(0), input(1), v, input(3), slots_of(call, state, 6), slots_of(call, state, 7),
        input(5)},
       {graph.temporary(graph[v].type, v.shape), state},
       {{TENON_ATTRIBUTE_INTERLEAVED, {call.integer("interleaved", 0) != 0 ? 1 : 0}}}});
}

View transposed(const View& matrices) {
  return with_axis_moved(matrices, matrices.rank() - 1, matrices.rank() - 2);
}

Term exponential(Term x) { return apply(TENON_IR_EXP, x); }

/// The inverse of I + A, where A is the part of `square` [., ., ., t, t] below its diagonal.
///
/// It starts with blocks of one element along the diagonal, and each round joins neighbouring
/// blocks in pairs. The series I - A + A^2 - ... would cancel terms that grow exponentially.
View triangular_inverse(Graph& graph, const View& square) {
  View inverse = map_to_f32(graph, square.shape, {}, [](auto& b, const Terms&) {
    return cast(equal(b.coordinate(3), b.coordinate(4)), TENON_TYPE_F32);
  });
  for (int64_t size = 1; size < graph.symbols.largest(square.size(-1)); size *= 2) {
    const View corners = map_to_f32(graph, square.shape, {square}, [&](auto& b, const Terms& in) {
      const Term row = b.coordinate(3) / size_term(b, size);
      const Term column = b.coordinate(4) / size_term(b, size);
      return select(equal(row, column + 1) & equal(row & 1, 1), in[0], b.real(0));
    });
    const View left = matmul(graph, inverse, transposed(corners), TENON_TYPE_F32);
    const View change = matmul(graph, left, transposed(inverse), TENON_TYPE_F32);
    inverse = map_to_f32(graph, square.shape, {inverse, change},
                         [](auto&, const Terms& in) { return in[0] - in[1]; });
  }
  return inverse;
}

/// Linear attention with no loop over the tokens, whose number is not known yet. Each view is
/// [batch, outer head, inner head, rows, columns], where one of the two head axes is the group.
class ClosedForm {
 public:
  ClosedForm(Graph& graph, const Node& node)
      : graph_(graph),
        node_(node),
        batch_(node.inputs[0].shape[0]),
        tokens_(node.inputs[0].shape[1]),
        groups_(node.inputs[0].shape[2].factor) {}

  void add() {
    const View& state = node_.outputs[1];
    const View q = by_head(converted(graph_, node_.inputs[0], TENON_TYPE_F32));
    const View k = by_head(converted(graph_, node_.inputs[1], TENON_TYPE_F32));
    const View y = by_head(node_.outputs[0]);
    const Dims state_shape = shape_like(y, state.shape[2], state.shape[3]);
    const View start = reshape(graph_, gather(graph_, state, node_.inputs[4]), state_shape);
    find_decays();

    View updates = by_head(converted(graph_, node_.inputs[2], TENON_TYPE_F32));
    if (node_.input(6)) {
      updates = corrected(updates, k, start);
    }
    const View scores = map_to_f32(graph_, between_.shape, {product(q, k), between_},
                                   [](auto&, const Terms& in) { return in[0] * in[1]; });
    map_into(graph_, {y}, {product(scores, transposed(updates)), product(q, start), until_},
             [](auto&, const Terms& in) { return Terms{in[0] + in[1] * exponential(in[2])}; });

    const View lasting =
        map_to_f32(graph_, transposed(updates).shape, {transposed(updates), after_},
                   [](auto&, const Terms& in) { return in[0] * exponential(in[1]); });
    const View end =
        map_to_f32(graph_, state_shape, {product(lasting, transposed(k)), start, whole_},
                   [](auto&, const Terms& in) { return in[0] + in[1] * exponential(in[2]); });
    const Dims slots{batch_, state.shape[1], state.shape[2], state.shape[3]};
    graph_.add({TENON_OP_SCATTER, {reshape(graph_, end, slots), node_.inputs[5]}, {state}});
  }

 private:
  static Dims shape_like(const View& view, Dim rows, Dim columns) {
    return {view.shape[0], view.shape[1], view.shape[2], rows, columns};
  }

  View product(const View& a, const View& b) { return matmul(graph_, a, b, TENON_TYPE_F32); }

  /// From [batch, tokens, heads], with or without an axis of columns.
  View by_head(const View& x) {
    const int64_t sharing = x.shape[2].factor / groups_;
    const bool interleaved = node_.attribute(TENON_ATTRIBUTE_INTERLEAVED).integer != 0;
    const Dims shape{batch_, tokens_, interleaved ? sharing : groups_,
                     interleaved ? groups_ : sharing, x.rank() == 4 ? x.shape[3] : 1};
    return with_axis_moved(reshape(graph_, x, shape), 1, 3);
  }

  /// Each span of tokens is summed by itself: a difference of two long sums would lose digits.
  void find_decays() {
    const View given = transposed(by_head(node_.inputs[3]));
    const View logs = map_to_f32(graph_, given.shape, {given}, [](auto&, const Terms& in) {
      return maximum(in[0], kLeastLogDecay);
    });
    const Dims square = shape_like(logs, tokens_, tokens_);
    const auto up_to_diagonal = [](sdk::ExpressionBuilder& b, Term value) {
      return select(b.coordinate(4) <= b.coordinate(3), value, b.real(0));
    };
    const View so_far = map_to_f32(
        graph_, square, {logs}, [&](auto& b, const Terms& in) { return up_to_diagonal(b, in[0]); });
    const View later = map_to_f32(graph_, {tokens_, tokens_}, {}, [](auto& b, const Terms&) {
      return cast(b.coordinate(1) > b.coordinate(0), TENON_TYPE_F32);
    });
    between_ = map_to_f32(graph_, square, {product(so_far, later)}, [&](auto& b, const Terms& in) {
      return up_to_diagonal(b, exponential(in[0]));
    });
    until_ = reduce(graph_, TENON_REDUCE_SUM, so_far, TENON_TYPE_F32);
    after_ = product(logs, later);
    whole_ = reduce(graph_, TENON_REDUCE_SUM, logs, TENON_TYPE_F32);
  }

  /// The delta rule's updates. Each depends on the earlier ones, so they solve a triangular system.
  View corrected(const View& v, const View& k, const View& start) {
    const View beta = by_head(node_.inputs[6]);
    const View overlaps = map_to_f32(graph_, between_.shape, {product(k, k), between_, beta},
                                     [](auto&, const Terms& in) { return in[0] * in[1] * in[2]; });
    const View errors = map_to_f32(
        graph_, v.shape, {v, product(k, start), until_, beta},
        [](auto&, const Terms& in) { return (in[0] - in[1] * exponential(in[2])) * in[3]; });
    return product(triangular_inverse(graph_, overlaps), transposed(errors));
  }

  Graph& graph_;
  const Node& node_;
  Dim batch_;
  Dim tokens_;
  int64_t groups_;
  View between_;  // [t, s]: the decay of token s's update by the time of token t, or 0 before it
  View until_;    // [t, 1]: the sum of the log decays up to and with token t
  View after_;    // [1, s]: that of those after token s
  View whole_;    // [1, 1]: that of all
};

}  // namespace

bool decompose_causal_convolution(Graph& graph, const Node& node) {
  const View& x = node.inputs[0];
  const View& weights = node.inputs[1];
  const View& state = node.outputs[1];
  const Dim tokens = x.shape[1];
  const int64_t kept = state.shape[1].factor;
  const int64_t dilation = node.attribute(TENON_ATTRIBUTE_DILATION).integer;
  // The kept rows and then those of x. No size is a sum, so a multiple of the tokens holds them.
  const bool scales = !tokens.constant() && graph.symbols.range(tokens.symbol).minimum > 0;
  const Dim room =
      scales ? graph.symbols.multiply(tokens, kept + 1) : Dim(graph.symbols.largest(tokens) + kept);
  const View joined = graph.temporary(TENON_TYPE_F32, {x.shape[0], room, x.shape[2]});
  const auto rows = [&](int64_t start, Dim count) {
    return sliced(joined, 1, start, count).value();
  };
  copy_into(graph, rows(0, kept), gather(graph, state, node.inputs[2]));
  copy_into(graph, rows(kept, tokens), x);

  const View by_tap = copy_into(graph, graph.temporary(TENON_TYPE_F32, transposed(weights).shape),
                                transposed(weights));
  std::vector<View> factors;
  for (int64_t tap = 0; tap < weights.shape[1].factor; ++tap) {
    factors.push_back(rows(tap * dilation, tokens));
    factors.push_back(sliced(by_tap, 0, tap, 1).value());
  }
  map_into(graph, {node.outputs[0]}, factors, [](auto&, const Terms& in) {
    Term sum = in[0] * in[1];
    for (size_t i = 2; i < in.size(); i += 2) {
      sum = sum + in[i] * in[i + 1];
    }
    return Terms{sum};
  });

  const View newest = map_into(
      graph, {graph.temporary(TENON_TYPE_I64, {kept})}, {},
      [&](auto& b, const Terms&) { return Terms{b.coordinate(0) + size_term(b, tokens)}; });
  const View last_rows = gather(graph, with_axis_moved(joined, 1, 0), newest);
  graph.add({TENON_OP_SCATTER, {with_axis_moved(last_rows, 0, 1), node.inputs[3]}, {state}});
  return true;
}

bool decompose_linear_attention(Graph& graph, const Node& node) {
  ClosedForm(graph, node).add();
  return true;
}

void add_recurrence_ops(std::vector<Op>& ops) {
  ops.push_back({"causal_convolution", 3, 5, {"dilation"}, causal_convolution_op});
  ops.push_back({"linear_attention", 5, 8, {"interleaved"}, linear_attention_op});
}

}  // namespace tenon::core
