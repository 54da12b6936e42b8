// The ops of docs/graphs.md as functions and operators. A negative axis counts from the end.
#pragma once

#include "tenon/graph.hpp"

namespace tenon {
namespace detail {

inline Value op(const char* name, std::initializer_list<Value> inputs,
                std::initializer_list<Argument> arguments = {}) {
  return inputs.begin()->owner().apply(name, inputs, arguments);
}

inline Argument flag(const char* name, bool set) { return {name, {set ? 1 : 0}}; }

}  // namespace detail

#define TENON_UNARY(function, name) \
  inline Value function(const Value& x) { return detail::op(name, {x}); }
#define TENON_BINARY(function, name)                                                         \
  inline Value function(const Value& a, const Value& b) { return detail::op(name, {a, b}); } \
  inline Value function(const Value& a, double b) { return function(a, a.number(b)); }       \
  inline Value function(double a, const Value& b) { return function(b.number(a), b); }
#define TENON_REDUCTION(function)                                                                \
  inline Value function(const Value& x, int axis = -1, bool keep_axis = false) {                 \
    return detail::op(#function, {x}, {{"axis", {axis}}, detail::flag("keep_axis", keep_axis)}); \
  }

TENON_UNARY(operator-, "negate")
TENON_UNARY(operator~, "not")
TENON_UNARY(abs, "abs")
TENON_UNARY(floor, "floor")
TENON_UNARY(ceil, "ceil")
TENON_UNARY(round, "round")
TENON_UNARY(sqrt, "sqrt")
TENON_UNARY(rsqrt, "rsqrt")
TENON_UNARY(exp, "exp")
TENON_UNARY(log, "log")
TENON_UNARY(sin, "sin")
TENON_UNARY(cos, "cos")
TENON_UNARY(tanh, "tanh")
TENON_UNARY(erf, "erf")
TENON_UNARY(sigmoid, "sigmoid")
TENON_UNARY(silu, "silu")
TENON_UNARY(gelu, "gelu")
TENON_UNARY(gelu_tanh, "gelu_tanh")
TENON_UNARY(softmax, "softmax")
TENON_UNARY(copy, "copy")
TENON_BINARY(operator+, "add")
TENON_BINARY(operator-, "subtract")
TENON_BINARY(operator*, "multiply")
TENON_BINARY(operator/, "divide")
TENON_BINARY(operator%, "remainder")
TENON_BINARY(operator&, "and")
TENON_BINARY(operator|, "or")
TENON_BINARY(operator^, "xor")
TENON_BINARY(operator<<, "shift_left")
TENON_BINARY(operator>>, "shift_right")
TENON_BINARY(operator<, "less")
TENON_BINARY(operator<=, "less_equal")
TENON_BINARY(operator>, "greater")
TENON_BINARY(operator>=, "greater_equal")
TENON_BINARY(equal, "equal")
TENON_BINARY(not_equal, "not_equal")
TENON_BINARY(minimum, "minimum")
TENON_BINARY(maximum, "maximum")
TENON_BINARY(pow, "pow")
TENON_REDUCTION(sum)
TENON_REDUCTION(product)
TENON_REDUCTION(mean)
TENON_REDUCTION(max)
TENON_REDUCTION(min)
TENON_REDUCTION(argmax)
TENON_REDUCTION(argmin)

#undef TENON_UNARY
#undef TENON_BINARY
#undef TENON_REDUCTION

inline Value select(const Value& condition, const Value& if_true, const Value& if_false) {
  return detail::op("select", {condition, if_true, if_false});
}
inline Value cast(const Value& x, TenonType type) {
  return detail::op("cast", {x}, {{"type", {type}}});
}
/// 0, 1, 2 and so on, as i32, in a graph or on a stream.
template <class GraphOrStream>
Value iota(const GraphOrStream& owner, Dim count) {
  return owner.apply("iota", {}, {{"count", {count}}});
}

/// One size may be -1.
inline Value reshape(const Value& x, const Dims& shape) {
  return detail::op("reshape", {x}, {{"shape", shape}});
}
inline Value broadcast(const Value& x, const Dims& shape) {
  return detail::op("broadcast", {x}, {{"shape", shape}});
}
inline Value permute(const Value& x, const Dims& axes) {
  return detail::op("permute", {x}, {{"axes", axes}});
}
/// Exchanges the last two axes.
inline Value transpose(const Value& x) { return detail::op("transpose", {x}); }
inline Value slice(const Value& x, int axis, int64_t start, Dim count, int64_t step = 1) {
  return detail::op("slice", {x},
                    {{"axis", {axis}}, {"start", {start}}, {"count", {count}}, {"step", {step}}});
}
inline Value concat(const std::vector<Value>& parts, int axis) {
  const std::array<Argument, 1> arguments{{{"axis", {axis}}}};
  return (parts.empty() ? Value() : parts[0]).owner().apply("concat", parts, arguments);
}

/// The rows of a float table may be given another float type.
inline Value gather(const Value& table, const Value& indices, int axis = 0,
                    TenonType type = TENON_TYPE_NONE) {
  return detail::op("gather", {table, indices}, {{"axis", {axis}}, {"type", {type}}});
}
/// Both write into a state, and return it.
inline Value scatter(const Value& state, const Value& indices, const Value& rows) {
  return detail::op("scatter", {state, indices, rows});
}
inline Value assign(const Value& state, const Value& x) { return detail::op("assign", {state, x}); }

/// As NumPy's. TENON_TYPE_NONE gives the factors' common type.
inline Value matmul(const Value& a, const Value& b, TenonType type = TENON_TYPE_NONE) {
  return detail::op("matmul", {a, b}, {{"type", {type}}});
}
/// x times the transpose of weight[outputs, inputs], plus a bias.
inline Value linear(const Value& x, const Value& weight, const Value& bias = {}) {
  const Value y = matmul(x, transpose(weight));
  return bias ? y + bias : y;
}

inline Value rms_norm(const Value& x, const Value& weight, double epsilon) {
  return detail::op("rms_norm", {x, weight}, {{"epsilon", {}, epsilon}});
}
inline Value layer_norm(const Value& x, const Value& weight, const Value& bias, double epsilon) {
  return detail::op("layer_norm", {x, weight, bias}, {{"epsilon", {}, epsilon}});
}
/// x is [..., heads, head size], and positions is [...].
inline Value rope(const Value& x, const Value& positions, const Value& frequencies,
                  bool interleaved = false) {
  return detail::op("rope", {x, positions, frequencies},
                    {detail::flag("interleaved", interleaved)});
}

struct AttentionOptions {
  bool causal = false;
  int64_t window = 0;
  double scale = 0;  // 0 stands for 1 / sqrt(head size)
  Value lengths{};
  Value mask{};
  Value pages{};
};

/// All three are [batch, tokens, heads, head size].
inline Value attention(const Value& q, const Value& k, const Value& v,
                       const AttentionOptions& options = {}) {
  return detail::op("attention", {q, k, v, options.lengths, options.mask, options.pages},
                    {detail::flag("causal", options.causal),
                     {"window", {options.window}},
                     {"scale", {}, options.scale}});
}

}  // namespace tenon
