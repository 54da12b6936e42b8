// Sorting, scans, and the scatters that are made of both.
#include <bit>

#include "graph/ops.hpp"

namespace tenon::core {
namespace {

using sdk::Term;

Term combined(TenonReduction kind, Term a, Term b) {
  return kind == TENON_REDUCE_SUM       ? a + b
         : kind == TENON_REDUCE_PRODUCT ? a * b
         : kind == TENON_REDUCE_MAXIMUM ? maximum(a, b)
                                        : minimum(a, b);
}

View sort_rows(Graph& graph, const View& x) {
  return graph.add({TENON_OP_SORT, {x}, {graph.temporary(TENON_TYPE_I32, x.shape)}});
}

/// The result lies in memory as x does.
View scan(Graph& graph, TenonReduction kind, const View& x, int axis, const View& segments = {}) {
  View y = graph.temporary(graph[x].type, x.shape);
  const int last = x.rank() - 1;
  Node node{TENON_OP_SCAN,
            {with_axis_moved(x, axis, last)},
            {with_axis_moved(y, axis, last)},
            {{TENON_ATTRIBUTE_REDUCTION, {kind}}}};
  if (segments) {
    node.inputs.push_back(segments);
  }
  graph.add(std::move(node));
  return y;
}

View argsort_op(const Call& call) {
  const View x = reducible(call.graph, call.inputs[0]);
  const int axis = call.axis(x.rank(), -1);
  return with_axis_moved(sort_rows(call.graph, with_axis_moved(x, axis, x.rank() - 1)),
                         x.rank() - 1, axis);
}

/// The numbers from `shift` on.
View shifted_places(Graph& graph, Dim count, int64_t shift) {
  return map_to_indices(graph, {count},
                        [&](auto& b) { return b.coordinate(0) + size_term(b, shift); });
}

/// The rows that have one index are sorted together and combined in their order, so the result has
/// the same bits in each run. Without a `kind`, the last of them wins.
View updated_op(const Call& call, std::optional<TenonReduction> kind) {
  Graph& graph = call.graph;
  const View table = plain(graph, call.inputs[0]);
  require(table.rank() > 0, "its table needs an axis");
  const TenonType type = graph[table].type;
  const View given = flat_indices(graph, call.inputs[1]);
  const Dim count = given.shape[0];
  const Dims shape = rows_shape(given.shape, table);
  View rows = broadcast(graph, converted(graph, call.inputs[2], type),
                        rows_shape(call.inputs[1].shape, table));
  const View order = sort_rows(graph, given);
  const View indices = gather(graph, given, order);
  rows = gather(graph, reshape(graph, rows, shape), order);
  if (kind) {
    const TenonType wide = sdk::compute_type(graph[reducible(graph, rows)].type);
    const View totals = scan(graph, *kind, converted(graph, rows, wide), 0, indices);
    rows = map_into(graph, {graph.temporary(type, shape)}, {gather(graph, table, indices), totals},
                    [&](auto&, const Terms& in) {
                      return Terms{cast(combined(*kind, cast(in[0], wide), in[1]), in[0].type())};
                    });
  }
  const View next = gather(graph, indices, shifted_places(graph, count, 1));
  const View targets =
      map_into(graph, {graph.temporary(graph[indices].type, {count})}, {indices, next},
               [&](sdk::ExpressionBuilder& b, const Terms& in) {
                 const Term is_last =
                     not_equal(in[0], in[1]) | equal(b.coordinate(0) + 1, size_term(b, count));
                 return Terms{select(is_last, in[0], in[0].constant(-1))};
               });
  return graph.add({TENON_OP_SCATTER, {rows, targets}, {copied(graph, table)}});
}

/// An I64 that is in the order of SORT.
Term sort_key(Term value) {
  if (value.type() != TENON_TYPE_F32) {
    return cast(value, TENON_TYPE_I64);
  }
  const Term bits = bitcast(value, TENON_TYPE_I32);
  const Term magnitude = bits & INT32_MAX;
  constexpr int32_t kInfinity = 0x7f800000;
  return cast(select(magnitude > kInfinity, bits.constant(INT32_MAX),
                     select(bits < 0, -magnitude, magnitude)),
              TENON_TYPE_I64);
}

/// One round of a bitonic sort of [rows, length]: elements that are `distance` apart trade places,
/// so that runs of `run` rise and fall in turns.
void exchange_pairs(Graph& graph, View& keys, View& places, int64_t run, int64_t distance) {
  const Dims flat = keys.shape;
  const Dims shape{flat[0], flat[1].factor / (2 * distance), 2, distance};
  std::vector<View> inputs;
  for (const View& view : {keys, places}) {
    inputs.push_back(reshape(graph, view, shape));
    inputs.push_back(slice(graph, inputs.back(), 2, 1, 2, -1));
  }
  const std::vector<View> outputs{graph.temporary(TENON_TYPE_I64, shape),
                                  graph.temporary(TENON_TYPE_I32, shape)};
  map_into(graph, outputs, inputs, [&](sdk::ExpressionBuilder& b, const Terms& in) {
    const Term rises = equal(b.coordinate(1) * size_term(b, 2 * distance) & size_term(b, run), 0);
    const Term other_first = (in[1] < in[0]) | (equal(in[1], in[0]) & (in[3] < in[2]));
    const Term trades = other_first ^ rises ^ equal(b.coordinate(2), 0);
    return Terms{select(trades, in[1], in[0]), select(trades, in[3], in[2])};
  });
  keys = reshape(graph, outputs[0], flat);
  places = reshape(graph, outputs[1], flat);
}

}  // namespace

bool decompose_sort(Graph& graph, const Node& node) {
  const View& x = node.inputs[0];
  if (graph[x].type == TENON_TYPE_F64) {
    return false;
  }
  const Dim length = x.size(-1);
  const auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(graph.symbols.largest(length)));
  const Dim rows = graph.symbols.product(std::span(x.shape).first(x.rank() - 1));
  const View values =
      gather_along(graph, reshape(graph, x, {rows, length}), 1, shifted_places(graph, padded, 0));
  View keys = graph.temporary(TENON_TYPE_I64, values.shape);
  View places = graph.temporary(TENON_TYPE_I32, values.shape);
  map_into(graph, {keys, places}, {values}, [&](sdk::ExpressionBuilder& b, const Terms& in) {
    const Term place = b.coordinate(1);
    return Terms{select(place < size_term(b, length), sort_key(in[0]), size_term(b, INT64_MAX)),
                 cast(place, TENON_TYPE_I32)};
  });
  for (int64_t run = 2; run <= padded; run *= 2) {
    for (int64_t distance = run / 2; distance > 0; distance /= 2) {
      exchange_pairs(graph, keys, places, run, distance);
    }
  }
  places.shape[1] = length;
  copy_into(graph, node.outputs[0], reshape(graph, places, x.shape));
  return true;
}

/// Each round joins every element with the one twice as far back as in the round before.
bool decompose_scan(Graph& graph, const Node& node) {
  const auto kind = static_cast<TenonReduction>(node.attribute(TENON_ATTRIBUTE_REDUCTION).integer);
  const TenonType type = sdk::compute_type(graph[node.inputs[0]].type);
  if (type == TENON_TYPE_F64) {
    return false;
  }
  View x = converted(graph, node.inputs[0], type);
  const int last = x.rank() - 1;
  for (int64_t distance = 1; distance < graph.symbols.largest(x.size(-1)); distance *= 2) {
    const View places = shifted_places(graph, x.size(-1), -distance);
    std::vector<View> inputs{x, gather_along(graph, x, last, places), places};
    if (const View segments = node.input(1)) {
      inputs.insert(inputs.end(), {segments, gather(graph, segments, places)});
    }
    x = map_into(graph, {graph.temporary(type, x.shape)}, inputs, [&](auto&, const Terms& in) {
      const Term joins = in.size() > 3 ? (in[2] >= 0) & equal(in[3], in[4]) : in[2] >= 0;
      return Terms{select(joins, combined(kind, in[1], in[0]), in[0])};
    });
  }
  copy_into(graph, node.outputs[0], x);
  return true;
}

void add_ordering_ops(std::vector<Op>& ops) {
  ops.push_back({"argsort", 1, 1, {"axis"}, argsort_op});
  const auto add_update = [&](std::string_view name, std::optional<TenonReduction> kind) {
    ops.push_back({name, 3, 3, {}, [kind](const Call& call) { return updated_op(call, kind); }});
  };
  const auto add = [&](std::string_view scan_name, std::string_view update_name,
                       TenonReduction kind) {
    ops.push_back({scan_name, 1, 1, {"axis"}, [kind](const Call& call) {
                     const View x = reducible(call.graph, call.inputs[0]);
                     return scan(call.graph, kind, x, call.axis(x.rank(), -1));
                   }});
    add_update(update_name, kind);
  };
  add("cumsum", "scatter_add", TENON_REDUCE_SUM);
  add("cumprod", "scatter_multiply", TENON_REDUCE_PRODUCT);
  add("cummax", "scatter_max", TENON_REDUCE_MAXIMUM);
  add("cummin", "scatter_min", TENON_REDUCE_MINIMUM);
  add_update("scatter_set", std::nullopt);
}

}  // namespace tenon::core
