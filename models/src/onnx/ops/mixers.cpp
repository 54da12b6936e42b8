// The layers of hybrid models and mixtures of experts.
#include <cmath>

#include "onnx/call.hpp"
#include "onnx/index_checks.hpp"

namespace tenon::models::onnx {
namespace {

/// The operands of a LinearAttention in f32, as [batch, tokens, heads of the result, size].
struct LinearHeads {
  explicit LinearHeads(const Call& c) {
    const int64_t key_heads = c.integer("kv_num_heads");
    const int64_t stated = c.integer("v_num_heads", 0);
    const int64_t query_heads = c.integer("q_num_heads");
    state_heads = stated > 0 ? stated : key_heads;
    heads = stated > 0 ? stated : query_heads;
    require(key_heads > 0 && query_heads > 0 && stated >= 0 && heads % key_heads == 0 &&
                (stated == 0 || query_heads == key_heads),
            "its key heads must divide its other heads");
    const std::string_view rule =
        c.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
    require(rule.starts_with("gated") == static_cast<bool>(c.optional(4)) &&
                rule.ends_with("delta") == static_cast<bool>(c.optional(5)),
            "its decay and its beta must suit its update rule");
    const auto by_head = [&](size_t number, int64_t own) {
      require(c[number].rank() == 3, "input ", number, " must have three axes");
      const Dim size = c.builder.sizes.divide(c[number].size(2), own);
      return repeated(
          reshape(cast(c[number], TENON_TYPE_F32), joined(c[number].sizes(0, 2), {own, size})), 2);
    };
    k = by_head(1, key_heads);
    const float scale = c.real("scale", 0);
    q = by_head(0, query_heads) *
        (scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(fixed(k.size(3)))));
    v = by_head(2, state_heads);
    decay = c.optional(4) ? by_head(4, state_heads) : Term{};
    beta = c.optional(5) ? by_head(5, c[5].size(-1) == 1 ? 1 : state_heads) : Term{};
    state = c.optional(3) ? repeated(cast(c[3], TENON_TYPE_F32), 1)
                          : broadcast(c.builder.scalar(TENON_TYPE_F32, 0),
                                      {q.size(0), heads, k.size(3), v.size(3)});
  }

  Term repeated(const Term& x, int axis) const {
    const int64_t times = heads / fixed(x.size(axis));
    return times == 1 ? x : gather(x, x.builder->iota(heads) / times, axis);
  }
  Term of_state_heads(const Term& x, int axis) const {
    return slice(x, axis, 0, state_heads, heads / state_heads);
  }

  int64_t heads;
  int64_t state_heads;
  Term q;
  Term k;
  Term v;
  Term decay;
  Term beta;
  Term state;  // [batch, heads, key size, value size]
};

/// Both of these update the state, and return the result.
Term attend_at_once(Builder& builder, LinearHeads& h) {
  const Term first = moved(h.state, 2, 3);
  Shape shape;
  std::ranges::transform(first.shape, std::back_inserter(shape), fixed);
  const Value state = builder.graph.state(text("state ", builder.states++), TENON_TYPE_F32, shape);
  assign(state, first.value());
  const Term decay = h.decay ? squeezed(h.decay, 3)
                             : broadcast(builder.scalar(TENON_TYPE_F32, 0), h.v.sizes(0, 3));
  const Value y = linear_attention(h.q.value(), h.k.value(), h.v.value(), decay.value(), state,
                                   {.beta = h.beta ? squeezed(h.beta, 3).value() : Value()});
  h.state = moved(builder.term(copy(state)), 2, 3);
  return builder.term(y);
}

Term attend_by_token(LinearHeads& h, Terms& trajectory) {
  Terms results{slice(h.v, 1, 0, 0)};
  for (int64_t token = 0; token < fixed(h.q.size(1)); ++token) {
    const auto row = [&](const Term& x) { return moved(slice(x, 1, token, 1), 1, 2); };
    const Term kept = h.decay ? h.state * exp(moved(row(h.decay), 2, 3)) : h.state;
    const Term update = h.beta ? row(h.beta) * (row(h.v) - matmul(row(h.k), kept)) : row(h.v);
    h.state = kept + moved(row(h.k), 2, 3) * update;
    trajectory.push_back(unsqueezed(h.state, 1));
    results.push_back(moved(matmul(row(h.q), h.state), 2, 1));
  }
  return concat(results, 1);
}

Results linear_attention_op(const Call& c) {
  LinearHeads h(c);
  Terms trajectory{slice(unsqueezed(h.state, 1), 1, 0, 0)};
  const bool by_token = c.wants(2) || (h.decay && h.decay.size(3) != 1) || h.q.count() == 0;
  const Term y = by_token ? attend_by_token(h, trajectory) : attend_at_once(c.builder, h);
  const TenonType kept = c.optional(3) ? c[3].type : c[0].type;
  return {cast(reshape(y, joined(y.sizes(0, 2), {h.heads * fixed(y.size(3))})), c[0].type),
          cast(h.of_state_heads(h.state, 1), kept),
          cast(h.of_state_heads(concat(trajectory, 1), 2), kept)};
}

Results causal_conv_op(const Call& c) {
  require(c[0].rank() == 3 && c[1].rank() == 3, "its input and its weights must have three axes");
  const int64_t dilation = c.integer("dilation", 1);
  require(dilation >= 1 && c[1].size(2) != 0, "its dilation and its kernel must be positive");
  const Dim kept = c.builder.sizes.multiply(fixed(c[1].size(2)) - 1, dilation);
  const Term all = c.optional(3) ? concat({c[3], c[0]}, 2)
                                 : padded(c[0], 2, kept, 0, c.builder.scalar(c[0].type, 0));
  Term y = c[0].count() == 0 ? c[0]
                             : c.as("Conv", {all, c[1], c.optional(2)},
                                    {{"group", {{fixed(c[0].size(1))}}},
                                     {"dilations", {{kept == 0 ? 1 : dilation}}}})[0];
  y = c.choice("activation", {"none", "silu", "swish"}) == "none" ? y : map("silu", {y});
  return {y, slice(all, 2, c[0].size(2), kept)};
}

Term grouped_matmul_op(const Call& c) {
  require(c[0].rank() == 2 && c[1].rank() == 3 && c[2].rank() == 2,
          "it takes [m, k], [groups, k, n] and [m, choices]");
  check_indices(c[2], c[1].size(0), Negative::Refused);
  const Term weights = c.flag("transB") ? c[1] : moved(c[1], 1, 2);
  const Term indices = cast(fitted(c[2], {c[0].size(0), c[2].size(1)}), TENON_TYPE_I32);
  const Term y = c[0].with(indexed_matmul(widened(c[0]).value(), weights.value(), indices.value()));
  return c.optional(3) ? y + gather(c[3], indices) : y;
}

}  // namespace

void add_mixer_ops(OpTable& ops) {
  ops["LinearAttention"] = {"chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
                            linear_attention_op, 3};
  ops["CausalConvWithState"] = {"activation dilation", causal_conv_op, 2};
  ops["GroupedMatMul"] = {"transB", grouped_matmul_op};
}

}  // namespace tenon::models::onnx
