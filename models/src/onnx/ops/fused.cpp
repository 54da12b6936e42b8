// The ops into which ONNX Runtime's optimizer fuses others. Each is lowered as those others, and
// Tenon fuses them in its own way.
#include <cmath>

#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

Term plus(const Term& x, const Term& optional) { return optional ? x + optional : x; }

Term activated(const Call& c, const Term& x) {
  const std::string_view op = c.choice(
      "activation",
      {"Identity", "Relu", "LeakyRelu", "Tanh", "Sigmoid", "HardSigmoid", "HardSwish", "Clip"});
  std::vector<float> given =
      c.has("activation_params") ? c.attribute("activation_params").reals : std::vector<float>();
  for (const char* name : {"activation_alpha", "activation_beta"}) {
    if (c.has(name)) {
      given.push_back(c.real(name, 0));
    }
  }
  if (op == "Clip") {
    require(given.size() == 2, "its Clip must have two limits");
    return minimum(maximum(x, given[0]), given[1]);
  }
  // These are the defaults of LeakyRelu and HardSigmoid. A Gemm's own alpha and beta must not
  // count.
  const float alpha = !given.empty() ? given[0] : op == "LeakyRelu" ? 0.01F : 0.2F;
  const float beta = given.size() > 1 ? given[1] : 0.5F;
  return c.as(op, {x}, {{"alpha", {.reals = {alpha}}}, {"beta", {.reals = {beta}}}})[0];
}

Term fused_matmul_op(const Call& c) {
  const auto side = [&](size_t number, const char* batch_flag, const char* flag) {
    const Term x = c.flag(batch_flag) ? moved(c[number], 0, -2) : c[number];
    return c.flag(flag) && x.rank() > 1 ? moved(x, -1, -2) : x;
  };
  const Term y = matmul(side(0, "transBatchA", "transA"), side(1, "transBatchB", "transB"));
  return c.real("alpha", 1) == 1 ? y : y * c.real("alpha", 1);
}

Term norm_of(const Call& c, const char* op, Terms inputs) {
  return c.as(op, std::move(inputs), {{"epsilon", {.reals = {c.real("epsilon", 1e-12F)}}}})[0];
}

/// Input `bias` is added before the norm. Those between the skip and it are the norm's own.
Op skip_norm(const char* op, size_t bias) {
  return {"epsilon",
          [op, bias](const Call& c) -> Results {
            require(!c.wants(1) && !c.wants(2), "its statistics for training are not supported");
            const Term sum = plus(c[0], c.optional(bias)) + c[1];
            return {norm_of(c, op, {sum, c[2], bias > 3 ? c.optional(3) : Term{}}), {}, {}, sum};
          },
          4};
}

Results embedding_op(const Call& c) {
  const auto rows = [&](size_t table, const Term& ids) {
    return c.as("Gather", {c[table], ids})[0];
  };
  Term sum = rows(2, c[0]) + rows(3, c.optional(8) ? c[8] : c.builder.iota(c[0].size(1)));
  sum = c.optional(1) ? sum + rows(4, c[1]) : sum;
  const Term lengths = c.optional(7)
                           ? squeezed(reduce("sum", cast(equal(c[7], 1), TENON_TYPE_I32), 1), 1)
                           : broadcast(c.builder.scalar(TENON_TYPE_I32, 0), {c[0].size(0)});
  return {norm_of(c, "LayerNormalization", {sum, c[5], c[6]}), lengths, sum};
}

/// From the length of each sequence, or from 0 and 1 for each key or for each query and key.
Term score_offsets(const Call& c, const Term& mask, const Term& k) {
  require(mask.rank() >= 1 && mask.rank() <= 3 && mask.size(0) == k.size(0),
          "its mask must be [batch], [batch, keys] or [batch, queries, keys]");
  Term hidden = mask.rank() > 1
                    ? mask <= 0
                    : unsqueezed(cast(mask, TENON_TYPE_I64), 1) <= c.builder.iota(k.size(1));
  while (hidden.rank() < 4) {
    hidden = unsqueezed(hidden, 1);
  }
  const Term filter = c.builder.scalar(TENON_TYPE_F32, c.real("mask_filter_value", -10000));
  return cast(select(hidden, filter, 0), k.type);
}

/// q, k and v are [batch, tokens, heads × size].
Term attended(const Call& c, Terms qkv, const Term& mask, const Term& bias) {
  const Term& q = qkv[0];
  const Term& k = qkv[1];
  require(q.rank() == 3 && k.rank() == 3, "its queries and keys must have three axes");
  require(!c.flag("unidirectional") || q.size(1) == k.size(1),
          "to be unidirectional, it must have as many queries as keys");
  const Attribute heads{.integers = {c.integer("num_heads")}};
  Attributes attributes{{"q_num_heads", heads},
                        {"kv_num_heads", heads},
                        {"is_causal", {.integers = {c.integer("unidirectional", 0)}}}};
  if (c.real("scale", 0) == 0) {
    const int64_t size = fixed(c.builder.sizes.divide(q.size(2), c.integer("num_heads")));
    attributes["scale"].reals = {1 / std::sqrt(static_cast<float>(size))};
  }
  Term offsets = mask ? plus(score_offsets(c, mask, k), bias) : bias;
  qkv.push_back(std::move(offsets));
  return c.as("Attention", std::move(qkv), std::move(attributes))[0];
}

Term projected_attention_op(const Call& c) {
  require(!c.optional(4), "a past is not supported");
  const int64_t width = fixed(c[1].size(1));
  const Shape widths = c.list("qkv_hidden_sizes", Shape(3, width / 3));
  require(widths.size() == 3, "its qkv_hidden_sizes must be three numbers");
  const Term all = plus(matmul(c[0], c[1]), c.optional(2));
  Terms qkv;
  int64_t start = 0;
  for (const int64_t each : widths) {
    require(each > 0 && each <= width - start, "its qkv_hidden_sizes must suit its weights");
    qkv.push_back(slice(all, -1, std::exchange(start, start + each), each));
  }
  return attended(c, qkv, c.optional(3), c.optional(5));
}

Term multi_head_attention_op(const Call& c) {
  require(!c.optional(6) && c.optional(1) && c.optional(2),
          "a past or packed inputs are not supported");
  Terms qkv{c[0], c[1], c[2]};
  int64_t start = 0;
  for (Term& each : qkv) {
    const int64_t width = fixed(each.size(-1));
    each = c.optional(3) ? each + slice(c[3], 0, std::exchange(start, start + width), width) : each;
  }
  return attended(c, qkv, c.optional(4), c.optional(5));
}

}  // namespace

void add_fused_ops(OpTable& ops) {
  const auto gelu = [](const char* op) {
    return in_f32([op](const Call& c) { return map(op, {plus(c[0], c.optional(1))}); });
  };
  ops["com.microsoft.Gelu"] = ops["com.microsoft.BiasGelu"] = {"", gelu("gelu")};
  ops["com.microsoft.FastGelu"] = {"", gelu("gelu_tanh")};
  ops["com.microsoft.QuickGelu"] = {
      "alpha", [](const Call& c) {
        return c.as("Swish", c.inputs, {{"alpha", {.reals = {c.real("alpha", 1.702F)}}}});
      }};
  ops["com.microsoft.FusedMatMul"] = {"alpha transA transB transBatchA transBatchB",
                                      fused_matmul_op};
  ops["com.microsoft.FusedGemm"] = {
      "alpha beta transA transB activation activation_alpha activation_beta",
      [](const Call& c) { return activated(c, c.as("Gemm", c.inputs)[0]); }};
  ops["com.microsoft.FusedConv"] = {
      "auto_pad dilations group kernel_shape pads strides activation activation_params",
      [](const Call& c) { return activated(c, plus(c.as("Conv", c.inputs)[0], c.optional(3))); }};
  // ONNX Runtime puts this one in the standard's own domain.
  ops["SimplifiedLayerNormalization"] = ops.at("RMSNormalization");
  ops["com.microsoft.SkipLayerNormalization"] = skip_norm("LayerNormalization", 4);
  ops["com.microsoft.SkipSimplifiedLayerNormalization"] = skip_norm("RMSNormalization", 3);
  ops["com.microsoft.EmbedLayerNormalization"] = {"epsilon mask_index_type", embedding_op, 3};
  ops["com.microsoft.Attention"] = {
      "num_heads unidirectional qkv_hidden_sizes mask_filter_value scale", projected_attention_op};
  ops["com.microsoft.MultiHeadAttention"] = {"num_heads unidirectional mask_filter_value scale",
                                             multi_head_attention_op};
}

}  // namespace tenon::models::onnx
