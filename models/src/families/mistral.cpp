// Mistral, which adds a window to Llama; Mixtral, which has experts; and Ministral 3, whose scores
// grow with the position.
#include <algorithm>

#include "families/llama.hpp"

namespace tenon::models {
namespace {

void read_mistral_config(const Config& config, Model& model) {
  read_llama_layers(config, model);
  keep_biases(model, {});
  read_windows(config, model, [&](size_t) { return config.is_set("sliding_window"); });
}

/// The later models have no layer_types.
Attention read_mistral_attention(const Config& config, Model& model) {
  Attention attention = read_usual_settings(config, model);
  attention.rope = read_rope(config, model, attention.head_size);
  attention.window = config.is_set("sliding_window") ? config.size("sliding_window") : 0;
  keep_biases(model, {});
  return attention;
}

void read_mixtral_config(const Config& config, Model& model) {
  const Attention attention = read_mistral_attention(config, model);
  const Experts experts{.count = read_either_size(config, "num_experts", "num_local_experts"),
                        .each = {config.size("intermediate_size")},
                        .router = {.used = config.size("num_experts_per_tok")}};
  std::ranges::fill(model.layers, Layer{.mixer = attention, .experts = experts});
}

void read_ministral3_config(const Config& config, Model& model) {
  Attention attention = read_mistral_attention(config, model);
  const Config rope = rope_config(config);
  attention.temperature = rope.get<double>("llama_4_scaling_beta");
  attention.temperature_span = rope.size("original_max_position_embeddings");
  std::ranges::fill(model.layers, Layer{attention, Dense{config.size("intermediate_size")}});
}

void read_ministral3_keys(const Keys& keys, Model& model) {
  keys.require("realtime.delay_tokens", 0, "a model that transcribes speech is not supported");
  Attention attention = read_heads(keys, model);
  RopeSettings rope = read_whole_rope(keys, model, attention.head_size);
  if (rope.scaling == RopeScaling::Yarn) {
    read_yarn_ramp(keys, rope);
    const double weight = keys.number("rope.scaling.yarn_log_multiplier").value_or(0);
    rope.attention_factor /= yarn_attention_factor(rope.factor, weight);
  }
  attention.temperature = keys.number("attention.temperature_scale").value_or(0);
  attention.temperature_span =
      keys.size("rope.scaling.original_context_length", model.context_length);
  attention.window = keys.size_or_zero("attention.sliding_window");
  attention.rope = model.make_rope(rope);
  std::ranges::fill(model.layers, with_feed_forward(keys, attention));
}

/// llama.cpp ignores the window, so the context that it is given ends where a window matters.
void write_mistral_keys(const Model& model, WrittenKeys& keys) {
  if (const int64_t window = model.layers[0].attention()->window;
      window > 0 && window < model.context_length) {
    keys.own.set_count("context_length", window);
    keys.others.set_count("tenon.context_length", model.context_length);
  }
}

void write_ministral3_keys(const Model& model, WrittenKeys& keys) {
  const Attention& attention = *model.layers[0].attention();
  keys.own.set_real("attention.temperature_scale", attention.temperature);
  keys.own.set_count("rope.scaling.original_context_length", attention.temperature_span);
}

/// Published checkpoints have the first of each tensor's names, and transformers has the others.
Names mixtral_names() {
  return usual_names() |
         in_layers({{"ffn_gate_inp.weight", "block_sparse_moe.gate.weight"},
                    {"ffn_gate_inp.weight", "mlp.gate.weight"},
                    {"ffn_gate_exps", "block_sparse_moe.experts.*.w1"},
                    {"ffn_up_exps", "block_sparse_moe.experts.*.w3"},
                    {"ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj"},
                    {"ffn_down_exps.weight", "block_sparse_moe.experts.*.w2.weight"},
                    {"ffn_down_exps.weight", "mlp.experts.down_proj"}});
}

}  // namespace

Families mistral_families() {
  const std::string shared = R"("intermediate_size": 14336, "num_key_value_heads": 8,
      "max_position_embeddings": 131072, )";
  return {{.model_type = "mistral",
           .wrappers = {"mistral3"},
           .name_in_gguf = "llama",
           .defaults = usual_defaults(shared + R"("sliding_window": 4096)"),
           .read_config = read_mistral_config,
           .logits = usual_logits,
           .names = usual_names(),
           .interleaved_in_gguf = true,
           .write_keys = write_mistral_keys,
           .overrides_tokenizer = true},
          {.model_type = "mixtral",
           .name_in_gguf = "llama",
           .defaults = usual_defaults(shared + R"("rms_norm_eps": 1e-5, "rope_theta": 1e6,
               "num_local_experts": 8, "num_experts_per_tok": 2)"),
           .read_config = read_mixtral_config,
           .logits = usual_logits,
           .names = mixtral_names(),
           .interleaved_in_gguf = true,
           .write_keys = write_mistral_keys,
           .overrides_tokenizer = true},
          {.model_type = "ministral3",
           .wrappers = {"mistral3"},
           .name_in_gguf = "mistral3",
           .defaults = usual_defaults(shared + R"("num_hidden_layers": 34, "head_dim": 128,
               "max_position_embeddings": 262144, "rms_norm_eps": 1e-5,
               "rope_parameters": {"type": "yarn", "rope_theta": 1e6, "factor": 16,
                   "original_max_position_embeddings": 16384, "mscale": 1, "mscale_all_dim": 1,
                   "llama_4_scaling_beta": 0.1})"),
           .read_config = read_ministral3_config,
           .read_keys = read_ministral3_keys,
           .logits = usual_logits,
           .names = usual_names(),
           .interleaved_in_gguf = true,
           .yarn_ramp_in_gguf = true,
           .write_keys = write_ministral3_keys,
           .overrides_tokenizer = true}};
}

}  // namespace tenon::models
