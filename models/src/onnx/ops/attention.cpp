// Attention and RotaryEmbedding.
#include <cmath>

#include "onnx/call.hpp"
#include "onnx/index_checks.hpp"

namespace tenon::models::onnx {
namespace {

/// [batch, heads, tokens, size], from that or from [batch, tokens, heads * size].
Term by_head(const Call& c, const Term& x, std::string_view heads) {
  if (x.rank() == 4) {
    return x;
  }
  require(x.rank() == 3, "it takes three or four axes");
  const Dim count = c.integer(heads);
  return moved(
      reshape(x, {x.shape[0], x.shape[1], count, c.builder.sizes.divide(x.shape[2], count)}), 2, 1);
}

/// The reverse, to the rank of input 0.
Term like_queries(const Call& c, const Term& y) {
  return c[0].rank() == 4
             ? y
             : reshape(moved(y, 1, 2), {y.shape[0], y.shape[2],
                                        c.builder.sizes.product(Dims{y.shape[1], y.shape[3]})});
}

/// What is added to the scores, in f32; nothing if every key is seen.
Term bias_of(const Call& c, Dim queries, Dim keys, bool causal) {
  Builder& builder = c.builder;
  Term bias = c.optional(3);
  if (bias) {
    bias = bias.type == TENON_TYPE_BOOL ? select(bias, builder.scalar(TENON_TYPE_F32, 0), -INFINITY)
                                        : cast(bias, TENON_TYPE_F32);
    if (bias.size(-1) != keys) {
      bias = padded(bias, -1, 0, fixed(keys) - fixed(bias.size(-1)),
                    builder.scalar(TENON_TYPE_F32, -INFINITY));
    }
  }
  const auto keep = [&](const Term& seen) {
    bias = select(seen, bias ? bias : builder.scalar(TENON_TYPE_F32, 0), -INFINITY);
  };
  Term first = builder.size(c.optional(4) ? c[4].size(2) : 0);
  if (c.optional(6)) {
    const Term lengths = reshape(c[6], {c[6].count(), 1, 1, 1});
    keep(builder.iota(keys) < lengths);
    first = lengths - builder.size(queries);
  }
  const Term back = builder.iota(queries, 1) + first - builder.iota(keys);
  if (const int64_t left = c.integer("left_window_size", -1); left >= 0) {
    keep(back <= left);
  }
  if (const int64_t right = causal ? 0 : c.integer("right_window_size", -1); right >= 0) {
    keep(-right <= back);
  }
  return bias;
}

/// The result, and the scores at the stage that the node asks for.
std::pair<Term, Term> attend_in_steps(const Call& c, const Term& q, const Term& k, const Term& v,
                                      float scale) {
  const Dims grouped{q.shape[0], k.shape[1], c.builder.sizes.divide(q.shape[1], k.shape[1]),
                     q.shape[2]};
  const auto times = [&](const Term& left, const Term& right) {
    const Term product = matmul(reshape(left, joined(grouped, {left.size(-1)})),
                                unsqueezed(cast(right, TENON_TYPE_F32), 2));
    return reshape(product, joined(q.sizes(0, 3), {product.size(-1)}));
  };
  Terms stages{times(cast(q, TENON_TYPE_F32), moved(k, 3, 2)) * scale};
  const float cap = c.real("softcap", 0);
  stages.push_back(cap > 0 ? map("tanh", {stages[0] / cap}) * cap : stages[0]);
  const Term bias = bias_of(c, q.shape[2], k.shape[2], c.flag("is_causal"));
  stages.push_back(bias ? select(not_equal(bias, -INFINITY), stages[1] + bias, -INFINITY)
                        : stages[1]);
  stages.push_back(c.builder.term(softmax(stages[2].value())));
  const int64_t stage = c.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < 4, "its qk_matmul_output_mode must be from 0 to 3");
  return {cast(times(stages[3], v), q.type), cast(stages[stage], q.type)};
}

Results attention_op(const Call& c) {
  const Term q = by_head(c, c[0], "q_num_heads");
  const Term new_keys = by_head(c, c[1], "kv_num_heads");
  const Term new_values = by_head(c, c[2], "kv_num_heads");
  const Term k = c.optional(4) ? concat({c[4], new_keys}, 2) : new_keys;
  const Term v = c.optional(4) ? concat({c[5], new_values}, 2) : new_values;
  require(k.rank() == 4 && v.rank() == 4, "its past keys and values must have four axes");
  const float scale = c.real("scale", 1 / std::sqrt(static_cast<float>(fixed(q.shape[3]))));
  if (c.wants(3) || c.real("softcap", 0) > 0 || scale == 0) {
    const auto [y, scores] = attend_in_steps(c, q, k, v, scale);
    return {like_queries(c, y), k, v, scores};
  }
  // Tenon's causal mask ends at the last key.
  const bool aligned = c.flag("is_causal") && new_keys.shape[2] == q.shape[2] && !c.optional(6);
  const Term bias = bias_of(c, q.shape[2], k.shape[2], c.flag("is_causal") && !aligned);
  const auto by_token = [](const Term& x) { return moved(as_factor(x), 1, 2).value(); };
  const Value y = attention(by_token(c.builder.half_products ? q : widened(q)), by_token(k),
                            by_token(v), {.causal = aligned, .scale = scale, .mask = bias.value()});
  return {like_queries(c, moved(q.with(y), 1, 2)), k, v};
}

Term rotary_op(const Call& c) {
  const Term x = by_head(c, c[0], "num_heads");
  const int64_t size = fixed(x.shape[3]);
  const int64_t turned =
      c.integer("rotary_embedding_dim", 0) != 0 ? c.integer("rotary_embedding_dim") : size;
  const bool interleaved = c.flag("interleaved");
  const auto table = [&](size_t number) {
    require(c[number].rank() == (c.optional(3) ? 2 : 3), "its tables have the wrong rank");
    return unsqueezed(slice(c.optional(3) ? gather(c[number], c[3]) : c[number], -1, 0, turned / 2),
                      1);
  };
  if (c.optional(3)) {
    check_indices(c[3], c[1].size(0), Negative::Refused);
  }
  const Term cosine = table(1);
  const Term sine = table(2);
  const Term a = slice(x, 3, 0, turned / 2, interleaved ? 2 : 1);
  const Term b = slice(x, 3, interleaved ? 1 : turned / 2, turned / 2, interleaved ? 2 : 1);
  const int pair_axis = interleaved ? 4 : 3;
  const Term pairs = concat(
      {unsqueezed(a * cosine - b * sine, pair_axis), unsqueezed(a * sine + b * cosine, pair_axis)},
      pair_axis);
  return like_queries(c, concat({reshape(pairs, joined(x.sizes(0, 3), {turned})),
                                 slice(x, 3, turned, size - turned)},
                                3));
}

}  // namespace

void add_attention_ops(OpTable& ops) {
  ops["Attention"] = {
      "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision "
      "left_window_size right_window_size",
      attention_op, 4};
  ops["RotaryEmbedding"] = {"interleaved num_heads rotary_embedding_dim", in_f32(rotary_op)};
}

}  // namespace tenon::models::onnx
