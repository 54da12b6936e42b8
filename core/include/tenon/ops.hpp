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

#define TENON_ALONG(function)                              \
  inline Value function(const Value& x, int axis = -1) {   \
    return detail::op(#function, {x}, {{"axis", {axis}}}); \
  }
#define TENON_UPDATE(function)                                                         \
  inline Value function(const Value& table, const Value& indices, const Value& rows) { \
    return detail::op(#function, {table, indices, rows});                              \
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
/// The i32 places of the elements in ascending order. Equal ones keep their order, and NaN is last.
TENON_ALONG(argsort)
TENON_ALONG(cumsum)
TENON_ALONG(cumprod)
TENON_ALONG(cummax)
TENON_ALONG(cummin)
/// A copy of the table, with each row put into the one that its index names. Indices may repeat.
TENON_UPDATE(scatter_set)
TENON_UPDATE(scatter_add)
TENON_UPDATE(scatter_multiply)
TENON_UPDATE(scatter_max)
TENON_UPDATE(scatter_min)

#undef TENON_UNARY
#undef TENON_BINARY
#undef TENON_REDUCTION
#undef TENON_ALONG
#undef TENON_UPDATE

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
inline Value slice(const Value& x, int axis, Dim start, Dim count, int64_t step = 1) {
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

/// Each list has a number for each spatial axis, or one for all.
struct WindowOptions {
  Dims strides{};
  Dims dilations{};
  Dims padding{};  // on both sides; or a list of those before, and then of those after
  Dims sizes{};    // of the result's spatial axes, in place of what the padding gives

  std::vector<Argument> with(std::vector<Argument> more) const {
    more.insert(
        more.end(),
        {{"strides", strides}, {"dilations", dilations}, {"padding", padding}, {"sizes", sizes}});
    return more;
  }
};

struct ConvolutionOptions {
  WindowOptions window{};
  int64_t groups = 1;
  bool transposed = false;
  Value fill{};                      // an i8 without axes: the value outside of an x of i8
  TenonType type = TENON_TYPE_NONE;  // as for `matmul`
};

/// x is [batch, 1 to 3 spatial axes, channels], and weights is [filters, taps..., channels /
/// groups]. Both may be any view, such as a permuted one with the channels first.
inline Value convolution(const Value& x, const Value& weights,
                         const ConvolutionOptions& options = {}) {
  return x.owner().apply("convolution", std::array{x, weights, options.fill},
                         options.window.with({{"groups", {options.groups}},
                                              detail::flag("transposed", options.transposed),
                                              {"type", {options.type}}}));
}
/// Both take x as `convolution` does, and leave out the taps outside of it.
inline Value max_pool(const Value& x, const Dims& taps, const WindowOptions& window = {}) {
  return x.owner().apply("max_pool", std::array{x}, window.with({{"taps", taps}}));
}
inline Value sum_pool(const Value& x, const Dims& taps, const WindowOptions& window = {}) {
  return x.owner().apply("sum_pool", std::array{x}, window.with({{"taps", taps}}));
}

struct TopK {
  Value values;
  Value indices;  // i32
};

/// The `count` greatest along the last axis, greatest first. NaN is the greatest of
/// all, and a tie goes to the lower index.
inline TopK top_k(const Value& x, int64_t count) {
  if (x.owner().stream) {
    return {detail::op("top_k_values", {x}, {{"count", {count}}}),
            detail::op("top_k_indices", {x}, {{"count", {count}}})};
  }
  const std::vector<Value> both = Graph::of(x).apply_several("top_k", {x}, {{"count", {count}}}, 2);
  return {both[0], both[1]};
}
/// As `linear`, where indices[tokens, choices] (i32) picks each row's matrix among
/// weights[experts, outputs, inputs]. x is [tokens, choices, inputs]; or, if a token's choices
/// share their row, [tokens, 1, inputs] or [tokens, inputs]. The result is [tokens, choices,
/// outputs]. An index out of range gives zeros.
inline Value indexed_matmul(const Value& x, const Value& weights, const Value& indices) {
  return detail::op("indexed_matmul", {x, weights, indices});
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
  Value sinks{};        // [heads]: one more score in each softmax, whose value is zeros
  double soft_cap = 0;  // c > 0 turns each score s into c * tanh(s / c), before the mask
  /// [sequences]: the first query of each, where they share queries of [1, tokens, heads, size].
  Value starts{};
};

/// All three are [batch, tokens, heads, head size].
inline Value attention(const Value& q, const Value& k, const Value& v,
                       const AttentionOptions& options = {}) {
  return detail::op(
      "attention",
      {q, k, v, options.lengths, options.mask, options.pages, options.sinks, options.starts},
      {detail::flag("causal", options.causal),
       {"window", {options.window}},
       {"scale", {}, options.scale},
       {"soft_cap", {}, options.soft_cap}});
}

/// Where each sequence of a batch keeps its recurrent state, whose first axis counts slots. Both
/// lists are i32[batch]. Without a list, sequence i has slot i. A slot that one sequence writes may
/// be neither the source nor the target of another.
struct StateSlots {
  Value sources{};  // the slot to start from; one out of range stands for zeros
  Value targets{};  // the slot to write at the end; one out of range is skipped
};

/// A depthwise convolution of x[batch, tokens, channels] with weights[channels, taps], whose last
/// tap meets the current token. It updates `state`, f32[slots, (taps - 1) * dilation, channels],
/// which holds the rows before x, oldest first.
inline Value causal_convolution(const Value& x, const Value& weights, const Value& state,
                                const StateSlots& slots = {}, int64_t dilation = 1) {
  return detail::op("causal_convolution", {x, weights, state, slots.sources, slots.targets},
                    {{"dilation", {dilation}}});
}

struct LinearAttentionOptions {
  Value beta{};  // [batch, tokens, heads]
  StateSlots slots{};
  bool interleaved = false;  // head i uses key head i % key heads, not i / (heads / key heads)
};

/// The gated delta rule, or without `beta` Mamba-2's scan. q and k are [batch, tokens, key heads,
/// d], v and the result [batch, tokens, heads, e], and log_decay [batch, tokens, heads]. It updates
/// `state`, f32[slots, heads, e, d]. For each token, a head's state S takes these steps:
///
///   S = exp(log_decay) * S;  u = beta * (v - S k), or v;  S = S + u k^T;  result = S q
inline Value linear_attention(const Value& q, const Value& k, const Value& v,
                              const Value& log_decay, const Value& state,
                              const LinearAttentionOptions& options = {}) {
  return detail::op(
      "linear_attention",
      {q, k, v, log_decay, state, options.beta, options.slots.sources, options.slots.targets},
      {detail::flag("interleaved", options.interleaved)});
}

}  // namespace tenon
