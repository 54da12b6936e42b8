// gpt-oss: experts with biases and a clamped gate, attention with sinks, and a window in every
// other layer.
#include <algorithm>

#include "families/families.hpp"

namespace tenon::models {
namespace {

/// transformers and llama.cpp have both constants, whatever a model's files say.
Value clamped_gating(const Value& gate, const Value& up) {
  constexpr double kLimit = 7;
  constexpr double kSlope = 1.702;
  const Value clamped = minimum(gate, kLimit);
  return clamped * sigmoid(clamped * kSlope) * (minimum(maximum(up, -kLimit), kLimit) + 1);
}

void read_gpt_oss_config(const Config& config, Model& model) {
  Attention attention = read_sizes(config, model);
  model.epsilon = config.get<double>("rms_norm_eps");
  attention.rope = read_rope(config, model, attention.head_size);
  attention.has_sinks = true;
  const Experts experts{.count = read_either_size(config, "num_experts", "num_local_experts"),
                        .each = {config.size("intermediate_size")},
                        .router = {.used = config.size("num_experts_per_tok")},
                        .interleaved = true,
                        .transposed = true,
                        .gating = clamped_gating};
  std::ranges::fill(model.layers, Layer{.mixer = attention, .experts = experts});
  read_windows(config, model, [](size_t layer) { return layer % 2 == 0; });
  std::vector<std::string_view> kept = attention_biases(config.get<bool>("attention_bias"));
  kept.emplace_back("blk.#.ffn_gate_inp");
  keep_biases(model, kept);
}

void read_gpt_oss_keys(const Keys& keys, Model& model) {
  Attention attention = read_heads(keys, model);
  RopeSettings rope = read_whole_rope(keys, model, attention.head_size);
  rope.truncate = false;  // as in the published models, whose files mostly lack the key
  read_yarn_ramp(keys, rope);
  attention.rope = model.make_rope(rope);
  attention.has_sinks = true;
  Attention sliding = attention;
  sliding.window = keys.size("attention.sliding_window");
  if (keys.number("rope.freq_base_swa")) {
    rope.base = keys.positive("rope.freq_base_swa", 0);
    sliding.rope = model.make_rope(rope);
  }
  Experts experts = read_experts(keys);
  experts.gating = clamped_gating;
  const std::vector<int64_t> slides = sliding_layers(keys, model, 2);
  for (size_t layer = 0; layer < slides.size(); ++layer) {
    model.layers[layer] = {.mixer = slides[layer] != 0 ? sliding : attention, .experts = experts};
  }
}

void write_gpt_oss_keys(const Model& model, WrittenKeys& keys) {
  keys.set_sliding_layers(model, 2);
  keys.own.set_flag("rope.scaling.yarn_truncate", model.first_rope()->settings.truncate);
}

Value gpt_oss_logits(Decoder& d) {
  return pre_norm_logits(d, {.feed_forward = "blk.#.post_attention_norm"});
}

}  // namespace

Families gpt_oss_families() {
  return {{.model_type = "gpt_oss",
           .name_in_gguf = "gpt-oss",
           .defaults = usual_defaults(R"("num_hidden_layers": 36, "hidden_size": 2880,
               "intermediate_size": 2880, "head_dim": 64, "num_attention_heads": 64,
               "num_key_value_heads": 8, "num_local_experts": 128, "num_experts_per_tok": 4,
               "sliding_window": 128, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
               "attention_bias": true, "rope_theta": 150000,
               "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                   "original_max_position_embeddings": 4096})"),
           .read_config = read_gpt_oss_config,
           .read_keys = read_gpt_oss_keys,
           .logits = gpt_oss_logits,
           .names = usual_names() |
                    in_layers({{"attn_sinks.weight", "self_attn.sinks"},
                               {"post_attention_norm", "post_attention_layernorm"},
                               {"ffn_gate_inp", "mlp.router"},
                               {"ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj"},
                               {"ffn_gate_up_exps.bias", "mlp.experts.gate_up_proj_bias"},
                               {"ffn_down_exps.weight", "mlp.experts.down_proj"},
                               {"ffn_down_exps.bias", "mlp.experts.down_proj_bias"}}),
           .yarn_ramp_in_gguf = true,
           .write_keys = write_gpt_oss_keys,
           .unknown_to_gguf = unknown_rope_divisors}};
}

}  // namespace tenon::models
