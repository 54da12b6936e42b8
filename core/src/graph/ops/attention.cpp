// RoPE and attention.
#include <cmath>

#include "graph/ops.hpp"

namespace tenon::core {
namespace {

using sdk::Term;

View rope_op(const Call& call) {
  Graph& graph = call.graph;
  const View x = plain(graph, call.inputs[0]);
  require(x.rank() >= 2 && x.size(-1).constant() && x.size(-2).constant(),
          "it takes [..., heads, head size], with the last two constant");
  const Dims outer(x.shape.begin(), x.shape.end() - 2);
  const Dim tokens = graph.symbols.product(outer);
  const View rows = reshape(graph, x, {tokens, graph.symbols.multiply(x.size(-2), x.size(-1))});
  const View positions =
      reshape(graph, broadcast(graph, plain(graph, call.inputs[1]), outer), {tokens});
  const View y =
      graph.add({TENON_OP_ROPE,
                 {rows, positions, plain(graph, call.inputs[2])},
                 {graph.temporary(graph[x].type, rows.shape)},
                 {{TENON_ATTRIBUTE_HEAD_SIZE, {x.size(-1).factor}},
                  {TENON_ATTRIBUTE_INTERLEAVED, {call.integer("interleaved", 0) != 0 ? 1 : 0}}}});
  return reshape(graph, y, x.shape);
}

View attention_op(const Call& call) {
  Graph& graph = call.graph;
  std::vector<View> inputs;
  inputs.reserve(6);
  for (size_t i = 0; i < 6; ++i) {
    inputs.push_back(plain(graph, call.input(i)));
  }
  const View& q = inputs[0];
  const View& pages = inputs[5];
  require(q.rank() == 4 && inputs[1].rank() == 4 && inputs[2].rank() == 4,
          "q, k and v must be [batch, tokens, heads, head size]");
  require(!pages || pages.rank() == 2, "its page table must be i32[batch, pages]");
  if (View& mask = inputs[4]) {
    const Dim keys = graph.symbols.multiply(inputs[1].shape[1], pages ? pages.shape[1] : 1);
    mask = broadcast(graph, mask, {q.shape[0], q.shape[2], q.shape[1], keys});
  }
  const double scale = call.real("scale", 0);
  const View y =
      graph.temporary(graph[q].type, {q.shape[0], q.shape[1], q.shape[2], inputs[2].shape[3]});
  Node node{
      TENON_OP_ATTENTION,
      inputs,
      {y},
      {{TENON_ATTRIBUTE_SCALE, {.real = scale != 0 ? scale : 1 / std::sqrt(q.shape[3].factor)}},
       {TENON_ATTRIBUTE_CAUSAL, {call.integer("causal", 0) != 0 ? 1 : 0}},
       {TENON_ATTRIBUTE_WINDOW, {call.integer("window", 0)}}}};
  // A plugin of ABI 1.0 is offered the node only if it has none of these attributes.
  if (const double cap = call.real("soft_cap", 0); cap != 0) {
    node.attributes[TENON_ATTRIBUTE_SOFT_CAP] = {.real = cap};
  }
  if (const View sinks = call.input(6)) {
    node.inputs.push_back(plain(graph, sinks));
    node.attributes[TENON_ATTRIBUTE_SINKS] = {1};
  }
  if (const View starts = call.input(7)) {
    node.inputs.resize(7);
    node.inputs.push_back(plain(graph, starts));
    node.attributes[TENON_ATTRIBUTE_RAGGED] = {1};
  }
  if (graph[inputs[1]].type == TENON_TYPE_F8_E4M3 || graph[inputs[2]].type == TENON_TYPE_F8_E4M3) {
    node.attributes[TENON_ATTRIBUTE_FP8] = {1};
  }
  return graph.add(std::move(node));
}

/// Makes each query of a ragged attention a sequence of its own, whose keys end with its position.
void add_query_by_query(Graph& graph, const Node& ragged) {
  const View& starts = ragged.inputs[7];
  const View& pages = ragged.inputs[5];
  const Dim queries = ragged.inputs[0].shape[1];
  const Dim sequences = starts.shape[0];
  const auto integers = [&](const Dims& shape, std::vector<View> inputs, const auto& body) {
    return map_into(graph, {graph.temporary(TENON_TYPE_I32, shape)}, std::move(inputs),
                    [&](sdk::ExpressionBuilder& b, const Terms& in) {
                      return Terms{cast(body(b, in), TENON_TYPE_I32)};
                    });
  };
  const View firsts = integers({sequences}, {starts}, [&](auto& b, const Terms& in) {
    return select(equal(size_term(b, queries), size_term(b, sequences)), b.coordinate(0),
                  cast(in[0], TENON_TYPE_I64));
  });
  // Every plugin sums f32, which counts exactly this far.
  const View started =
      map_to_f32(graph, {queries, sequences}, {firsts}, [](auto& b, const Terms& in) {
        return cast(cast(in[0], TENON_TYPE_I64) <= b.coordinate(0), TENON_TYPE_F32);
      });
  const View nexts = integers(
      {queries},
      {reshape(graph, reduce(graph, TENON_REDUCE_SUM, started, TENON_TYPE_F32), {queries})},
      [](auto&, const Terms& in) { return in[0]; });
  const View owners =
      integers({queries}, {nexts}, [](auto&, const Terms& in) { return in[0] - 1; });
  const View behind =
      integers({queries}, {nexts, gather(graph, firsts, nexts)}, [&](auto& b, const Terms& in) {
        const Term is_last = equal(cast(in[0], TENON_TYPE_I64), size_term(b, sequences));
        return select(is_last, size_term(b, queries), cast(in[1], TENON_TYPE_I64)) - 1 -
               b.coordinate(0);
      });
  const Dim room = graph.symbols.multiply(pages.shape[1], ragged.inputs[1].shape[1]);
  const View lengths =
      integers({queries}, {gather(graph, ragged.inputs[3], owners)}, [&](auto& b, const Terms& in) {
        return minimum(maximum(cast(in[0], TENON_TYPE_I64), 0), size_term(b, room));
      });

  Node node = ragged;
  node.inputs.resize(node.input(6) ? 7 : 6);
  node.attributes.erase(TENON_ATTRIBUTE_RAGGED);
  node.inputs[0] = with_axis_moved(node.inputs[0], 1, 0);
  node.outputs[0] = with_axis_moved(node.outputs[0], 1, 0);
  node.inputs[3] = lengths;
  node.inputs[5] = gather(graph, pages, owners);
  View& mask = node.inputs[4];
  mask = mask ? permuted(mask, {2, 1, 0, 3}) : mask;
  const int64_t window = node.attribute(TENON_ATTRIBUTE_WINDOW).integer;
  if (node.attribute(TENON_ATTRIBUTE_CAUSAL).integer != 0) {
    node.inputs[3] = integers({queries}, {lengths, behind},
                              [](auto&, const Terms& in) { return in[0] - in[1]; });
  } else if (window > 0) {
    // It sees the later keys too, so only a mask can say where its window starts.
    std::vector<View> inputs{reshape(graph, lengths, {queries, 1, 1, 1}),
                             reshape(graph, behind, {queries, 1, 1, 1})};
    if (mask) {
      inputs.push_back(mask);
    }
    const Dims shape{queries, node.inputs[0].shape[2], 1, room};
    mask = map_to_f32(graph, shape, inputs, [&](auto& b, const Terms& in) {
      const Term first = cast(in[0] - in[1], TENON_TYPE_I64) - size_term(b, window);
      return select(b.coordinate(3) >= first, in.size() > 2 ? in[2] : b.real(0), b.real(-INFINITY));
    });
    node.attributes[TENON_ATTRIBUTE_WINDOW] = {0};
  }
  graph.add(std::move(node));
}

/// [batch, keys, groups, size], from a paged cache too.
View whole_sequences(Graph& graph, const View& cache, const View& pages) {
  if (!pages) {
    return cache;
  }
  const View known = map_into(graph, {graph.temporary(TENON_TYPE_I64, pages.shape)}, {pages},
                              [&](sdk::ExpressionBuilder& b, const Terms& in) {
                                return Terms{minimum(maximum(cast(in[0], TENON_TYPE_I64), 0),
                                                     size_term(b, cache.shape[0]) - 1)};
                              });
  const Dim keys = graph.symbols.multiply(pages.shape[1], cache.shape[1]);
  return reshape(graph, gather(graph, cache, known),
                 {pages.shape[0], keys, cache.shape[2], cache.shape[3]});
}

/// Whether the query and the key of a score at [batch, group, head, query, key] may meet.
Term sees(sdk::ExpressionBuilder& b, const Node& node, Term length) {
  const Term key = b.coordinate(4);
  const Term position = length - size_term(b, node.inputs[0].shape[1]) + b.coordinate(3);
  Term seen = key < length;
  if (node.attribute(TENON_ATTRIBUTE_CAUSAL).integer != 0) {
    seen = seen & (key <= position);
  }
  if (const int64_t window = node.attribute(TENON_ATTRIBUTE_WINDOW).integer; window > 0) {
    seen = seen & (key > position - size_term(b, window));
  }
  return seen;
}

/// The softmax of each row of scores together with its sink, without the sink's own weight.
View softmax_beside(Graph& graph, const View& scores, const View& sinks) {
  const View best = reduce(graph, TENON_REDUCE_MAXIMUM, scores, TENON_TYPE_F32);
  const View shift = map_to_f32(graph, best.shape, {best, sinks}, [](auto& b, const Terms& in) {
    const Term highest = maximum(in[0], in[1]);
    return select(equal(highest, -HUGE_VAL), b.real(0), highest);
  });
  const View weights = map_to_f32(graph, scores.shape, {scores, shift}, [](auto&, const Terms& in) {
    return apply(TENON_IR_EXP, in[0] - in[1]);
  });
  const View sum = reduce(graph, TENON_REDUCE_SUM, weights, TENON_TYPE_F32);
  return map_to_f32(graph, scores.shape, {weights, sum, sinks, shift},
                    [](auto& b, const Terms& in) {
                      const Term total = in[1] + apply(TENON_IR_EXP, in[2] - in[3]);
                      return select(equal(total, 0), b.real(0), in[0] / total);
                    });
}

}  // namespace

bool decompose_rope(Graph& graph, const Node& node) {
  const int64_t head = node.attribute(TENON_ATTRIBUTE_HEAD_SIZE).integer;
  const bool interleaved = node.attribute(TENON_ATTRIBUTE_INTERLEAVED).integer != 0;
  const int64_t pairs = node.inputs[2].shape[0].factor;
  const Dim tokens = node.inputs[0].shape[0];
  const auto part = [&](const View& rows, int64_t start, int64_t count, int64_t step) {
    View view = reshape(graph, rows, {tokens, rows.shape[1].factor / head, head});
    view.offset += start * view.strides[2].factor;
    view.shape[2] = count;
    view.strides[2].factor *= step;
    return view;
  };
  const auto half = [&](const View& rows, int64_t which) {
    return interleaved ? part(rows, which, pairs, 2) : part(rows, which * pairs, pairs, 1);
  };
  View x = node.inputs[0];
  if (!x.strides[1].constant()) {
    x = copy_into(graph, graph.temporary(graph[x].type, x.shape), x);
  }
  const View& y = node.outputs[0];
  map_into(graph, {half(y, 0), half(y, 1)},
           {half(x, 0), half(x, 1), reshape(graph, node.inputs[1], {tokens, 1, 1}), node.inputs[2]},
           [](auto&, const Terms& in) {
             const Term angle = cast(in[2], TENON_TYPE_F32) * in[3];
             const Term cosine = apply(TENON_IR_COS, angle);
             const Term sine = apply(TENON_IR_SIN, angle);
             return Terms{in[0] * cosine - in[1] * sine, in[0] * sine + in[1] * cosine};
           });
  if (2 * pairs < head) {
    copy_into(graph, part(y, 2 * pairs, head - 2 * pairs, 1),
              part(x, 2 * pairs, head - 2 * pairs, 1));
  }
  return true;
}

bool decompose_attention(Graph& graph, const Node& node) {
  if (node.input(7)) {
    add_query_by_query(graph, node);
    return true;
  }
  const View& q = node.inputs[0];
  const View k = whole_sequences(graph, node.inputs[1], node.input(5));
  const View v = whole_sequences(graph, node.inputs[2], node.input(5));
  const Dim batch = q.shape[0];
  const Dim queries = q.shape[1];
  const Dim keys = k.shape[1];
  const int64_t groups = k.shape[2].factor;
  const int64_t sharing = q.shape[2].factor / groups;
  // [batch, tokens, heads, size] as [batch, group, head of the group, tokens, size].
  const auto by_group = [&](const View& x, int64_t heads) {
    return with_axis_moved(reshape(graph, x, {batch, x.shape[1], groups, heads, x.shape[3]}), 1, 3);
  };
  // Adds the lengths as a last input, and gives the body the clamped length of the sequence.
  const auto with_length = [&](std::vector<View> inputs, const auto& body) {
    const View lengths = node.input(3);
    const View result = graph.temporary(TENON_TYPE_F32, inputs[0].shape);
    if (lengths) {
      inputs.push_back(reshape(graph, lengths, {batch, 1, 1, 1, 1}));
    }
    return map_into(graph, {result}, inputs, [&](sdk::ExpressionBuilder& b, const Terms& in) {
      const Term all = size_term(b, keys);
      return Terms{
          body(b, in, lengths ? minimum(maximum(cast(in.back(), TENON_TYPE_I64), 0), all) : all)};
    });
  };

  std::vector<View> parts{matmul(graph, by_group(q, sharing), by_group(k, 1), TENON_TYPE_F32)};
  if (const View mask = node.input(4)) {
    parts.push_back(reshape(graph, mask, {batch, groups, sharing, queries, keys}));
  }
  const View scores =
      with_length(parts, [&](sdk::ExpressionBuilder& b, const Terms& in, Term length) {
        Term scaled = in[0] * node.attribute(TENON_ATTRIBUTE_SCALE).real;
        if (const double cap = node.attribute(TENON_ATTRIBUTE_SOFT_CAP).real; cap > 0) {
          scaled = cap * apply(TENON_IR_TANH, scaled / cap);
        }
        return select(sees(b, node, length), node.input(4) ? scaled + in[1] : scaled,
                      b.real(-INFINITY));
      });
  const View sinks = node.input(6);
  const View weights =
      sinks ? softmax_beside(graph, scores, reshape(graph, sinks, {groups, sharing, 1, 1}))
            : graph.add(
                  {TENON_OP_SOFTMAX, {scores}, {graph.temporary(TENON_TYPE_F32, scores.shape)}});
  // A weight of zero does not hide a NaN past the sequence's end.
  const View values =
      with_length({by_group(v, 1)}, [](sdk::ExpressionBuilder& b, const Terms& in, Term length) {
        return select(b.coordinate(3) < length, in[0], b.real(0));
      });
  copy_into(graph, by_group(node.outputs[0], sharing),
            matmul(graph, weights, with_axis_moved(values, 4, 3), TENON_TYPE_F32));
  return true;
}

void add_attention_ops(std::vector<Op>& ops) {
  ops.push_back({"rope", 3, 3, {"interleaved"}, rope_op});
  ops.push_back({"attention", 3, 8, {"scale", "causal", "window", "soft_cap"}, attention_op});
}

}  // namespace tenon::core
