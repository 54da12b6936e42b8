#include "graph/portable.hpp"

#include <algorithm>
#include <cmath>

#include "graph/portable_program.hpp"

namespace tenon::core {
namespace {

using sdk::Memory;
using sdk::Term;

/// A sum of at least this many values is shared among cubes, each of which takes a part.
constexpr int64_t kLongRow = 8192;
constexpr int64_t kPartLength = 2048;
constexpr int64_t kPartUnits = 64;

void map(Graph& graph, const Node& node) {
  PortableProgram p(graph, node.inputs, node.outputs);
  p.over(node.outputs[0].shape, [&](const Terms& at) {
    // Coordinates become further inputs of the expression.
    sdk::Expression expression = node.expression;
    for (sdk::Instruction& each : expression.instructions) {
      if (each.opcode == TENON_IR_COORDINATE) {
        each = {.opcode = TENON_IR_INPUT,
                .type = each.type,
                .immediate = std::ssize(node.inputs) + each.immediate};
      }
    }
    Terms inputs;
    while (inputs.size() < node.inputs.size()) {
      inputs.push_back(p.load(inputs.size(), at));
    }
    inputs.insert(inputs.end(), at.begin(), at.end());
    const Terms results = p.k.splice(expression, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      p.store(node.inputs.size() + i, at, results[i]);
    }
  });
}

Term identity_of(sdk::ProgramBuilder& k, int64_t kind, TenonType type) {
  const bool real = type == TENON_TYPE_F32;
  if (kind == TENON_REDUCE_SUM || kind == TENON_REDUCE_PRODUCT) {
    return real ? k.real(kind == TENON_REDUCE_SUM ? 0 : 1)
                : k.integer(kind == TENON_REDUCE_SUM ? 0 : 1, type);
  }
  const int64_t top = type == TENON_TYPE_I32 ? INT32_MAX : INT64_MAX;
  const bool most = kind == TENON_REDUCE_MAXIMUM || kind == TENON_REDUCE_ARG_MAXIMUM;
  return real ? k.real(most ? -INFINITY : INFINITY) : k.integer(most ? -top - 1 : top, type);
}

/// A unit takes a whole row, in order.
void reduce_rows(Graph& graph, int64_t kind, const View& x, const View& y) {
  PortableProgram p(graph, {x}, {y});
  const TenonType type = sdk::compute_type(graph[x].type);
  const Memory best = p.k.local(type);
  const Memory place = p.k.local(TENON_TYPE_I64);
  p.over(y.shape, [&](const Terms& at) {
    best.store(0, identity_of(p.k, kind, type));
    place.store(0, p.size(0));
    p.k.loop(p.size(x.size(-1)), [&](Term column) {
      Terms element = at;
      element.back() = column;
      const Term value = p.load(0, element);
      const Term held = best[0];
      if (kind == TENON_REDUCE_SUM || kind == TENON_REDUCE_PRODUCT) {
        best.store(0, kind == TENON_REDUCE_SUM ? held + value : held * value);
        return;
      }
      const Term better = kind == TENON_REDUCE_MAXIMUM || kind == TENON_REDUCE_ARG_MAXIMUM
                              ? value > held
                              : value < held;
      p.k.when(equal(held, held) & (better | not_equal(value, value)), [&] {
        best.store(0, value);
        place.store(0, column);
      });
    });
    p.store(1, at,
            kind >= TENON_REDUCE_ARG_MAXIMUM ? cast(place[0], sdk::compute_type(graph[y].type))
                                             : best[0]);
  });
}

/// Each cube publishes the sum of its part of a row. With the Device scope, the last cube of a row
/// to arrive sums the parts; without it, a second launch does. Both add them in one order.
void sum_long_rows(Graph& graph, const View& x, const View& y, bool in_one_launch) {
  const Dims outer(x.shape.begin(), x.shape.end() - 1);
  const Dim rows = graph.symbols.product(outer);
  const int64_t parts = sdk::divide_up(graph.symbols.largest(x.size(-1)), kPartLength);
  Dims shape = outer;
  shape.emplace_back(parts);
  std::vector<View> outputs{graph.temporary(TENON_TYPE_F32, shape)};
  if (in_one_launch) {
    outputs.push_back(y);
    outputs.push_back(
        graph.add({Storage::Kind::State, TENON_TYPE_I32, {graph.symbols.largest(rows)}}));
  }
  PortableProgram p(graph, {x}, outputs);
  sdk::ProgramBuilder& k = p.k;
  const Memory sums = k.shared(TENON_TYPE_F32, kPartUnits);
  const Memory sum = k.local(TENON_TYPE_F32);
  const Term unit = cast(k.unit(), TENON_TYPE_I64);
  const Term row = k.cube() / p.size(parts);
  const Term first = k.cube() % p.size(parts) * kPartLength;
  const auto at = [&](Term column) {
    Terms all = p.coordinates(row, outer);
    all.push_back(column);
    return all;
  };
  // A grid has a cube even where there is no row.
  k.when(row < p.size(rows), [&] {
    k.loop(first + unit, minimum(first + kPartLength, p.size(x.size(-1))), p.size(kPartUnits),
           [&](Term column) { sum.store(0, sum[0] + p.load(0, at(column))); });
    sums.store(unit, sum[0]);
    for (int half = kPartUnits / 2; half > 0; half /= 2) {
      k.sync(TENON_SCOPE_CUBE);
      k.when(unit < half, [&] { sums.store(unit, sums[unit] + sums[unit + half]); });
    }
    k.when(equal(unit, 0), [&] { p.buffers[1].store(k.cube(), sums[0]); });
    if (!in_one_launch) {
      return;
    }
    k.sync(TENON_SCOPE_DEVICE);
    sum.store(0, k.real(0));
    const Memory& arrivals = p.buffers[3];
    k.when(equal(unit, 0), [&] {
      sums.store(
          0,
          cast(equal(cast(arrivals.atomic(TENON_IR_ATOMIC_ADD, row, k.integer(1)), TENON_TYPE_I64),
                     p.size(parts - 1)),
               TENON_TYPE_F32));
    });
    k.sync(TENON_SCOPE_DEVICE);
    k.when(equal(unit, 0) & (sums[0] > 0), [&] {
      k.loop(p.size(parts),
             [&](Term part) { sum.store(0, sum[0] + p.buffers[1][row * p.size(parts) + part]); });
      p.store(2, at(p.size(0)), sum[0]);
      arrivals.store(row, k.integer(0));
    });
  });
  p.add(graph.symbols.multiply(rows, parts * kPartUnits),
        {.schedule = {kPartUnits, 1, 1}, .needs_device_scope = in_one_launch});
  if (!in_one_launch) {
    reduce_rows(graph, TENON_REDUCE_SUM, outputs[0], y);
  }
}

void matmul(Graph& graph, const Node& node) {
  PortableProgram p(graph, node.inputs, node.outputs);
  const TenonType type = sdk::compute_type(graph[node.outputs[0]].type);
  const Memory sum = p.k.local(type);
  p.over(node.outputs[0].shape, [&](const Terms& at) {
    Terms left = at;
    Terms right = at;
    right.erase(right.end() - 2);
    left.pop_back();
    const Term a = p.offset(0, left);
    const Term b = p.offset(1, right);
    const Term a_step = p.size(node.inputs[0].strides.back());
    const Term b_step = p.size(node.inputs[1].strides.back());
    sum.store(0, identity_of(p.k, TENON_REDUCE_SUM, type));
    p.k.loop(p.size(node.inputs[0].size(-1)), [&](Term i) {
      sum.store(0, sum[0] + p.buffers[0][a + i * a_step] * p.buffers[1][b + i * b_step]);
    });
    p.store(2, at, sum[0]);
  });
}

void move_rows(Graph& graph, const Node& node) {
  const bool gathers = node.op == TENON_OP_GATHER;
  const View& table = gathers ? node.inputs[0] : node.outputs[0];
  PortableProgram p(graph, node.inputs, node.outputs);
  p.over((gathers ? node.outputs[0] : node.inputs[0]).shape, [&](const Terms& at) {
    Terms in_table = at;
    in_table[0] = cast(p.load(1, {at[0]}), TENON_TYPE_I64);
    p.k.when((in_table[0] >= 0) & (in_table[0] < p.size(table.shape[0])),
             [&] { p.store(2, gathers ? at : in_table, p.load(0, gathers ? in_table : at)); },
             [&] {
               if (gathers) {
                 p.store(2, at, p.k.integer(0, sdk::compute_type(graph[table].type)));
               }
             });
  });
}

}  // namespace

bool add_portable_program(Graph& graph, const Node& node, uint64_t features) {
  constexpr uint64_t kOneLaunch = TENON_FEATURE_DEVICE_MEMORY_SCOPE | TENON_FEATURE_ATOMICS;
  switch (node.op) {
    case TENON_OP_MAP:
      map(graph, node);
      return true;
    case TENON_OP_REDUCE: {
      const View& x = node.inputs[0];
      const int64_t kind = node.attribute(TENON_ATTRIBUTE_REDUCTION).integer;
      if (kind == TENON_REDUCE_SUM && sdk::is_float(graph[x].type) &&
          graph.symbols.largest(x.size(-1)) >= kLongRow) {
        sum_long_rows(graph, x, node.outputs[0], (features & kOneLaunch) == kOneLaunch);
      } else {
        reduce_rows(graph, kind, x, node.outputs[0]);
      }
      return true;
    }
    case TENON_OP_DEQUANTIZE:
      map(graph, {.inputs = node.inputs,
                  .outputs = node.outputs,
                  .expression = sdk::Expression::identity(TENON_TYPE_F32)});
      return true;
    case TENON_OP_MATMUL:
      matmul(graph, node);
      return true;
    case TENON_OP_GATHER:
    case TENON_OP_SCATTER:
      move_rows(graph, node);
      return true;
    default:
      return false;
  }
}

}  // namespace tenon::core
