#include "requests.hpp"

#include <algorithm>
#include <numeric>

#include "plan/packing.hpp"

namespace tenon::cuda {
namespace {

class Builder {
 public:
  explicit Builder(Symbol range = {}) { request_.symbols = {range}; }

  const Dim rows{1, 0};

  int32_t operand(TenonType type, std::vector<Dim> shape, TenonRole role = TENON_ROLE_ACTIVATION) {
    Value value = Value::dense(type, std::move(shape));
    value.role = role;
    return add(value);
  }
  int32_t activations(int64_t columns) { return operand(kF32, {rows, columns}); }
  int32_t internal(int64_t columns) { return operand(kF32, {rows, columns}, TENON_ROLE_INTERNAL); }

  int32_t weights(const Weights& kind, int64_t columns, int64_t depth) {
    Value value = Value::dense(kind.type, {columns, depth}, kind.scheme);
    value.role = TENON_ROLE_CONSTANT;
    const Use use{
        {.values = {Value::dense(kF32, {1, depth}), value, Value::dense(kF32, {1, columns})},
         .nodes = {{TENON_OP_MATMUL, {0, 1}, {2}}}},
        1};
    value.layout = kind.packed ? choose_layout({&use, 1}).id : 0;
    return add(value);
  }

  int32_t experts(const Weights& kind, std::vector<Dim> shape) {
    Value value = Value::dense(kind.type, std::move(shape), kind.scheme);
    value.role = TENON_ROLE_CONSTANT;
    const Use use{{.values = {value}, .nodes = {{TENON_OP_INDEXED_MATMUL, {kNone, 0}}}}, 0};
    value.layout = choose_layout({&use, 1}).id;
    return add(value);
  }

  int32_t node(Node added) { return request_.nodes.emplace_back(std::move(added)).outputs[0]; }

  int32_t normed(int64_t width) {
    return node({TENON_OP_RMS_NORM,
                 {activations(width), operand(kF32, {width}, TENON_ROLE_CONSTANT)},
                 {internal(width)},
                 {{TENON_ATTRIBUTE_EPSILON, {.real = 1e-5}}}});
  }

  int32_t product(int32_t left, const Weights& kind, int32_t result) {
    const int64_t depth = request_.values[left].size(1).factor;
    const int64_t columns = request_.values[result].size(1).factor;
    return node({TENON_OP_MATMUL, {left, weights(kind, columns, depth)}, {result}});
  }

  /// Puts the internal values last.
  Request finish() const {
    std::vector<int32_t> order(request_.values.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_partition(order, [&](int32_t i) { return !request_.values[i].internal(); });
    Request sorted = request_;
    std::ranges::transform(order, sorted.values.begin(),
                           [&](int32_t i) { return request_.values[i]; });
    for (Node& each : sorted.nodes) {
      for (std::vector<int32_t>* list : {&each.inputs, &each.outputs}) {
        for (int32_t& value : *list) {
          value = static_cast<int32_t>(std::ranges::find(order, value) - order.begin());
        }
      }
    }
    validate(sorted);
    return sorted;
  }

 private:
  int32_t add(const Value& value) {
    request_.values.push_back(value);
    return static_cast<int32_t>(request_.values.size()) - 1;
  }

  Request request_;
};

}  // namespace

Request Layer::queries_keys_values() const {
  const int64_t head = width / heads;
  Builder b(rows);
  const int32_t x = b.normed(width);
  const int32_t positions = b.operand(TENON_TYPE_I32, {b.rows});
  const int32_t frequencies = b.operand(kF32, {head / 2}, TENON_ROLE_CONSTANT);
  const auto project = [&](int64_t count) {
    return b.product(x, weights, b.internal(count * head));
  };
  const auto turn = [&](int32_t from, int32_t to) {
    return b.node({TENON_OP_ROPE,
                   {from, positions, frequencies},
                   {to},
                   {{TENON_ATTRIBUTE_HEAD_SIZE, {head}}, {TENON_ATTRIBUTE_INTERLEAVED, {1}}}});
  };
  const auto keep = [&](int32_t from) {
    b.node({TENON_OP_SCATTER,
            {from, positions},
            {b.operand(cache, {context, groups * head}, TENON_ROLE_STATE)}});
  };
  const int32_t queries = project(heads);
  turn(queries, b.activations(width));
  const int32_t keys = project(groups);
  keep(turn(keys, b.internal(groups * head)));
  keep(project(groups));
  return b.finish();
}

Request Layer::attention() const {
  const int64_t head = width / heads;
  Builder b(rows);
  const auto kept = [&] { return b.operand(cache, {1, context, groups, head}, TENON_ROLE_STATE); };
  const auto all_heads = [&] { return b.operand(kF32, {1, b.rows, heads, head}); };
  b.node({TENON_OP_ATTENTION,
          {all_heads(), kept(), kept(), b.operand(TENON_TYPE_I32, {1})},
          {all_heads()},
          {{TENON_ATTRIBUTE_SCALE, {.real = 0.125}}, {TENON_ATTRIBUTE_CAUSAL, {1}}}});
  return b.finish();
}

Request Layer::experts() const {
  Builder b(rows);
  b.node({TENON_OP_INDEXED_MATMUL,
          {b.operand(kF32, {b.rows, 8, width}), b.experts(weights, {128, hidden, width}),
           b.operand(TENON_TYPE_I32, {b.rows, 8})},
          {b.operand(kF32, {b.rows, 8, hidden})}});
  return b.finish();
}

Request Layer::delta_rule() const {
  const int64_t head = width / heads;
  Builder b(rows);
  const auto of_heads = [&](int64_t count) { return b.operand(kF32, {1, b.rows, count, head}); };
  const auto gate = [&] { return b.operand(kF32, {1, b.rows, heads}); };
  const auto slot = [&] { return b.operand(TENON_TYPE_I32, {1}); };
  b.node({TENON_OP_LINEAR_ATTENTION,
          {of_heads(groups), of_heads(groups), of_heads(heads), gate(), slot(), slot(), gate()},
          {of_heads(heads), b.operand(kF32, {1, heads, head, head}, TENON_ROLE_STATE)}});
  return b.finish();
}

Request Layer::residual(int64_t depth) const {
  Builder b(rows);
  const int32_t x = b.activations(depth);
  const int32_t y = b.product(x, weights, b.internal(width));
  ExpressionBuilder e;
  b.node({TENON_OP_MAP,
          {y, b.activations(width)},
          {b.activations(width)},
          {},
          e.finish({e.input(0) + e.input(1)})});
  return b.finish();
}

Request Layer::gate_and_up() const {
  Builder b(rows);
  const int32_t x = b.normed(width);
  const int32_t gate = b.product(x, weights, b.internal(hidden));
  const int32_t up = b.product(x, weights, b.internal(hidden));
  ExpressionBuilder e;
  const Term gated = e.input(0) * apply(TENON_IR_SIGMOID, e.input(0)) * e.input(1);
  b.node({TENON_OP_MAP, {gate, up}, {b.activations(hidden)}, {}, e.finish({gated})});
  return b.finish();
}

Request Layer::logits(int64_t vocabulary) const {
  Builder b(rows);
  const int32_t x = b.normed(width);
  b.product(x, weights, b.activations(vocabulary));
  return b.finish();
}

Request Layer::embedding(int64_t vocabulary) const {
  Builder b(rows);
  b.node({TENON_OP_GATHER,
          {b.weights(weights, vocabulary, width), b.operand(TENON_TYPE_I32, {b.rows})},
          {b.activations(width)}});
  return b.finish();
}

Request matmul_request(TenonType left, const Weights& right, TenonType result, int64_t m, int64_t n,
                       int64_t k) {
  Builder b;
  const int32_t x = b.operand(left, {m, k});
  b.product(x, right, b.operand(result, {m, n}));
  return b.finish();
}

Request unary_request(const Node& node, const Value& input, const Value& output) {
  Request request{.values = {input, output}, .nodes = {node}};
  request.nodes[0].inputs = {0};
  request.nodes[0].outputs = {1};
  validate(request);
  return request;
}

}  // namespace tenon::cuda
