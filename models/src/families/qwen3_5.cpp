// Qwen 3.5. Most of its layers mix by the gated delta rule, and the others by gated attention.
#include "families/qwen3_5.hpp"

namespace tenon::models {
namespace {

constexpr const char* kQwen35Defaults = R"("num_attention_heads": 16, "head_dim": 256,
    "partial_rotary_factor": 0.25, "full_attention_interval": 4, "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_num_key_heads": 16,
    "linear_num_value_heads": 32, )";

Attention with_norms_and_gate(Attention attention) {
  attention.normalizes_heads = true;
  attention.gated = true;
  return attention;
}

void read_qwen3_5_dense_config(const Config& config, Model& model) {
  read_qwen3_5_mixers(config, model, {"full_attention", "attention"});
  for (Layer& layer : model.layers) {
    layer.dense = Dense{config.size("intermediate_size")};
  }
}

void read_qwen3_5_moe_config(const Config& config, Model& model) {
  read_qwen3_5_mixers(config, model, {"full_attention", "attention"});
  read_qwen3_5_experts(config, model, true);
}

DeltaRule read_delta_rule(const Keys& keys) {
  const int64_t heads = keys.size("ssm.time_step_rank");
  if (keys.size("ssm.inner_size") % heads != 0) {
    keys.refuse("ssm.inner_size", " must be a multiple of the ", heads, " value heads");
  }
  return {.key_heads = keys.size("ssm.group_count"),
          .key_size = keys.size("ssm.state_size"),
          .value_heads = heads,
          .value_size = keys.size("ssm.inner_size") / heads,
          .taps = keys.size("ssm.conv_kernel"),
          .interleaved = true};
}

Value qwen3_5_logits(Decoder& d) {
  return pre_norm_logits(d, {.feed_forward = "blk.#.post_attention_norm"});
}

}  // namespace

void read_qwen3_5_mixers(const Config& config, Model& model,
                         const std::vector<std::string_view>& attention_types) {
  Attention attention = with_norms_and_gate(read_usual_settings(config, model));
  // The three axes of multimodal RoPE have the same position in a text.
  const Config rope = rope_config(config);
  attention.rope = model.make_rope(read_rope_settings(
      config, rope, model, turned_dimensions(config, rope, attention.head_size)));
  const DeltaRule delta_rule{.key_heads = config.size("linear_num_key_heads"),
                             .key_size = config.size("linear_key_head_dim"),
                             .value_heads = config.size("linear_num_value_heads"),
                             .value_size = config.size("linear_value_head_dim"),
                             .taps = config.size("linear_conv_kernel_dim")};
  constexpr std::string_view kLinear = "linear_attention";
  std::vector<std::string_view> known = attention_types;
  known.push_back(kLinear);
  const auto types = read_layer_types(config, "layer_types", model, known, [&](size_t layer) {
    return (layer + 1) % config.size("full_attention_interval") == 0 ? known[0] : kLinear;
  });
  for (size_t layer = 0; layer < types.size(); ++layer) {
    model.layers[layer].mixer = types[layer] == kLinear ? Mixer(delta_rule) : attention;
  }
  model.gain_offset = 1;
  keep_biases(model, attention_biases(config.get<bool>("attention_bias")));
}

void read_qwen3_5_experts(const Config& config, Model& model, bool normalizes) {
  for (Layer& layer : model.layers) {
    layer.experts =
        Experts{.count = config.size("num_experts"),
                .each = {config.size("moe_intermediate_size")},
                .router = {.used = config.size("num_experts_per_tok"), .normalizes = normalizes},
                .shared = Dense{config.size("shared_expert_intermediate_size")},
                .gates_shared = true};
  }
}

void read_qwen3_5_keys(const Keys& keys, Model& model) {
  skip_prediction_layers(keys, model);
  Attention attention = with_norms_and_gate(read_heads(keys, model));
  attention.rope = model.make_rope(read_rope_settings(keys, model, attention.head_size));
  Layer layer = with_feed_forward(keys, {});
  if (layer.experts) {
    layer.experts->shared = Dense{keys.size("expert_shared_feed_forward_length")};
    layer.experts->gates_shared = true;
  }
  const std::vector<int64_t> listed = keys.per_layer("attention.recurrent_layers", model);
  const int64_t interval = keys.size("full_attention_interval", 4);
  for (int64_t number = 0; number < std::ssize(model.layers); ++number) {
    const bool recurrent = listed.empty() ? (number + 1) % interval != 0 : listed[number] != 0;
    layer.mixer = recurrent ? Mixer(read_delta_rule(keys)) : attention;
    model.layers[number] = layer;
  }
}

void write_qwen3_5_keys(const Model& model, WrittenKeys& keys) {
  std::vector<bool> recurrent;
  for (const Layer& layer : model.layers) {
    recurrent.push_back(layer.attention() == nullptr);
  }
  keys.own.set_list("attention.recurrent_layers", recurrent);
  // Older versions of llama.cpp read only this.
  keys.own.set_count("full_attention_interval",
                     std::find(recurrent.begin(), recurrent.end(), false) - recurrent.begin() + 1);
  // The three axes take turns among the pairs. In a text they have the same position.
  const Rope* rope = model.first_rope();
  const auto pairs = static_cast<int32_t>(rope != nullptr ? rope->frequencies.size() : 0);
  keys.own.set_list("rope.dimension_sections",
                    std::vector<int32_t>{(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0});
}

std::string qwen3_5_moe_defaults() {
  return text(kQwen35Defaults, R"("hidden_size": 2048, "num_hidden_layers": 40,
      "num_key_value_heads": 2, "moe_intermediate_size": 512, "num_experts": 256,
      "num_experts_per_tok": 8, "shared_expert_intermediate_size": 512)");
}

Names qwen3_5_names() {
  return usual_names() | usual_expert_names() |
         in_layers({{"post_attention_norm", "post_attention_layernorm"},
                    {"attn_qkv", "linear_attn.in_proj_qkv"},
                    {"attn_gate", "linear_attn.in_proj_z"},
                    {"ssm_beta", "linear_attn.in_proj_b"},
                    {"ssm_alpha", "linear_attn.in_proj_a"},
                    {"ssm_conv1d", "linear_attn.conv1d"},
                    {"ssm_a", "linear_attn.A_log"},
                    {"ssm_dt.bias", "linear_attn.dt_bias"},
                    {"ssm_norm", "linear_attn.norm"},
                    {"ssm_out", "linear_attn.out_proj"},
                    {"ffn_gate_inp_shexp", "mlp.shared_expert_gate"},
                    {"ffn_gate_shexp", "mlp.shared_expert.gate_proj"},
                    {"ffn_up_shexp", "mlp.shared_expert.up_proj"},
                    {"ffn_down_shexp", "mlp.shared_expert.down_proj"}});
}

Families qwen3_5_families() {
  return {{.model_type = "qwen3_5_text",
           .wrappers = {"qwen3_5"},
           .name_in_gguf = "qwen35",
           .defaults = usual_defaults(
               text(kQwen35Defaults, R"("intermediate_size": 12288, "num_key_value_heads": 4)")),
           .read_config = read_qwen3_5_dense_config,
           .read_keys = read_qwen3_5_keys,
           .logits = qwen3_5_logits,
           .names = qwen3_5_names(),
           .write_keys = write_qwen3_5_keys,
           .unknown_to_gguf = unknown_beyond_llama,
           .tokenizer_class = "Qwen3_5Tokenizer"},
          {.model_type = "qwen3_5_moe_text",
           .wrappers = {"qwen3_5_moe"},
           .name_in_gguf = "qwen35moe",
           .defaults = usual_defaults(qwen3_5_moe_defaults()),
           .read_config = read_qwen3_5_moe_config,
           .read_keys = read_qwen3_5_keys,
           .logits = qwen3_5_logits,
           .names = qwen3_5_names(),
           .write_keys = write_qwen3_5_keys,
           .unknown_to_gguf = unknown_beyond_llama,
           .tokenizer_class = "Qwen3_5Tokenizer"}};
}

}  // namespace tenon::models
