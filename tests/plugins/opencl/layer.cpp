#include "layer.hpp"

#include "tenon/sdk/gpu/split_layout.hpp"
#include "tenon/sdk/program_builder.hpp"

namespace tenon::opencl {
namespace {

constexpr int64_t kHeadSize = 128;
constexpr int64_t kGroupHeads = 4;
constexpr int64_t kContext = 8192;

/// Operands come first in a request, so internal values are numbered from a high place until then.
class Builder {
 public:
  explicit Builder(const Layer& built) : layer_(built), rows_(1, 0) {
    request_.symbols = {built.rows};
  }

  int32_t operand(TenonType type, const std::vector<Dim>& shape) {
    request_.values.push_back(Value::dense(type, shape));
    return static_cast<int32_t>(request_.values.size()) - 1;
  }
  int32_t activations(int64_t columns) { return operand(TENON_TYPE_F32, {rows_, columns}); }
  int32_t passed(int64_t columns) {
    internal_.push_back(Value::dense(TENON_TYPE_F32, {rows_, columns}));
    internal_.back().role = TENON_ROLE_INTERNAL;
    return kInternal + static_cast<int32_t>(internal_.size()) - 1;
  }
  int32_t add(const Node& node) {
    request_.nodes.push_back(node);
    return node.outputs[0];
  }

  int32_t normed() {
    const int32_t x = activations(layer_.width);
    return add(
        {TENON_OP_RMS_NORM, {x, operand(TENON_TYPE_F32, {layer_.width})}, {passed(layer_.width)}});
  }
  int32_t product(int32_t x, int64_t columns, int64_t depth) {
    Value weights = Value::dense(layer_.weights.type, {columns, depth}, layer_.weights.scheme);
    weights.role = TENON_ROLE_CONSTANT;
    weights.layout = choose_split_layout(weights).id;
    const int32_t index = operand(TENON_TYPE_F32, {});
    value(index) = weights;
    return add({TENON_OP_MATMUL, {x, index}, {passed(columns)}});
  }
  Value& value(int32_t index) { return request_.values[index]; }
  Dim rows() const { return rows_; }

  Request finish() {
    for (Node& node : request_.nodes) {
      for (std::vector<int32_t>* values : {&node.inputs, &node.outputs}) {
        for (int32_t& index : *values) {
          index +=
              index >= kInternal ? static_cast<int32_t>(request_.values.size()) - kInternal : 0;
        }
      }
    }
    request_.values.insert(request_.values.end(), internal_.begin(), internal_.end());
    validate(request_);
    return request_;
  }

 private:
  static constexpr int32_t kInternal = 1000;

  const Layer& layer_;
  Dim rows_;
  Request request_;
  std::vector<Value> internal_;
};

}  // namespace

OpenClTarget large_gpu(Tier tier) {
  TenonDeviceInfo limits{};
  limits.device_class = TENON_CLASS_DISCRETE;
  limits.shared_memory_bytes = 48 << 10;
  limits.max_cube_size_x = limits.max_units_per_cube = 1024;
  limits.max_cubes[0] = INT32_MAX;
  limits.max_cubes[1] = limits.max_cubes[2] = 1;
  limits.compute_units = 132;
  return {limits, tier};
}

Request Layer::queries_keys_values() const {
  Builder b(*this);
  const int64_t narrow = width / kGroupHeads;
  const int32_t x = b.normed();
  const int32_t positions = b.operand(TENON_TYPE_I32, {b.rows()});
  const int32_t frequencies = b.operand(TENON_TYPE_F32, {kHeadSize / 2});
  const auto turned = [&](int64_t columns, int32_t result) {
    return b.add({TENON_OP_ROPE,
                  {b.product(x, columns, width), positions, frequencies},
                  {result},
                  {{TENON_ATTRIBUTE_HEAD_SIZE, {kHeadSize}}}});
  };
  turned(width, b.activations(width));
  for (const int32_t rows_to_keep :
       {turned(narrow, b.passed(narrow)), b.product(x, narrow, width)}) {
    b.add({TENON_OP_SCATTER,
           {rows_to_keep, positions},
           {b.operand(TENON_TYPE_F16, {kContext, narrow})}});
  }
  return b.finish();
}

Request Layer::attention() const {
  Builder b(*this);
  const std::vector<Dim> queries{1, b.rows(), width / kHeadSize, kHeadSize};
  const std::vector<Dim> cache{1, kContext, width / kHeadSize / kGroupHeads, kHeadSize};
  b.add({TENON_OP_ATTENTION,
         {b.operand(TENON_TYPE_F32, queries), b.operand(TENON_TYPE_F16, cache),
          b.operand(TENON_TYPE_F16, cache), b.operand(TENON_TYPE_I32, {1})},
         {b.operand(TENON_TYPE_F32, queries)},
         {{TENON_ATTRIBUTE_CAUSAL, {1}}}});
  return b.finish();
}

Request Layer::gate_and_up() const {
  Builder b(*this);
  const int32_t x = b.normed();
  ExpressionBuilder e;
  const Term gate = e.input(0);
  b.add({TENON_OP_MAP,
         {b.product(x, hidden, width), b.product(x, hidden, width)},
         {b.activations(hidden)},
         {},
         e.finish({gate * apply(TENON_IR_SIGMOID, gate) * e.input(1)})});
  return b.finish();
}

Request Layer::down() const {
  Builder b(*this);
  const int32_t residual = b.activations(width);
  const int32_t sum = b.activations(width);
  b.value(sum).alias = residual;
  ExpressionBuilder e;
  b.add({TENON_OP_MAP,
         {b.product(b.activations(hidden), width, hidden), residual},
         {sum},
         {},
         e.finish({e.input(0) + e.input(1)})});
  return b.finish();
}

Request plane_program() {
  ProgramBuilder k;
  const Memory y = k.buffer(0, TENON_TYPE_I64);
  const Term sum = k.make(TENON_IR_PLANE_SUM, TENON_TYPE_I32, {k.unit()});
  k.sync(TENON_SCOPE_PLANE);
  y.store(k.unit(), k.make(TENON_IR_PLANE_BALLOT, TENON_TYPE_I64, {k.unit() * 40 < sum}));
  return {.values = {Value::dense(TENON_TYPE_I64, {64})},
          .nodes = {{TENON_OP_PROGRAM, {}, {0}, {}, {k.instructions(), {}}}}};
}

Work default_work(const Request& request, const Target& target) {
  const Candidate first = candidates_for(request, target).at(0);
  return work_for(request, target, first.id, first.default_schedule());
}

}  // namespace tenon::opencl
