// LFM2. Most of its layers mix by a short gated convolution, and the others by attention.
#include <algorithm>

#include "families/families.hpp"

namespace tenon::models {
namespace {

/// The setting may be that of a part without a gate, which has two matrices in place of three.
int64_t lfm2_hidden_size(const Config& config) {
  int64_t hidden = read_either_size(config, "block_ff_dim", "intermediate_size");
  if (!config.get<bool>("block_auto_adjust_ff_dim")) {
    return hidden;
  }
  hidden = 2 * hidden / 3;
  if (const char* key = "block_ffn_dim_multiplier"; config.is_set(key)) {
    const int64_t multiple = config.size("block_multiple_of");
    hidden = checked_size(std::floor(config.positive(key) * static_cast<double>(hidden)),
                          text(key, " times the hidden size"), config.file());
    hidden = (hidden + multiple - 1) / multiple * multiple;
  }
  return hidden;
}

void read_lfm2_config(const Config& config, Model& model) {
  Attention attention = read_sizes(config, model);
  model.epsilon = config.get<double>("norm_eps");
  attention.rope = read_rope(config, model, attention.head_size);
  attention.normalizes_heads = true;
  const ShortConvolution convolution{config.size("conv_L_cache")};
  const auto listed = config.get_or("full_attn_idxs", std::vector<size_t>());
  const auto types =
      read_layer_types(config, "layer_types", model, {"full_attention", "conv", "linear_attention"},
                       [&](size_t layer) {
                         const bool attends = !config.is_set("full_attn_idxs") ||
                                              std::ranges::count(listed, layer) > 0;
                         return attends ? "full_attention" : "conv";
                       });
  for (size_t layer = 0; layer < types.size(); ++layer) {
    model.layers[layer] = {types[layer] == "full_attention" ? Mixer(attention) : convolution,
                           Dense{lfm2_hidden_size(config)}};
  }
  std::vector<std::string_view> kept;
  if (config.get<bool>("conv_bias")) {
    kept = {"blk.#.shortconv.conv", "blk.#.shortconv.in_proj", "blk.#.shortconv.out_proj"};
  }
  keep_biases(model, kept);
}

void read_lfm2_keys(const Keys& keys, Model& model) {
  Attention attention = read_heads(keys, model, 1);
  attention.rope = model.make_rope(read_whole_rope(keys, model, attention.head_size));
  attention.normalizes_heads = true;
  attention.window = keys.size_or_zero("attention.sliding_window");
  const ShortConvolution convolution{keys.size("shortconv.l_cache")};
  const std::vector<int64_t> key_heads = keys.per_layer("attention.head_count_kv", model);
  for (size_t layer = 0; layer < model.layers.size(); ++layer) {
    attention.key_heads = key_heads.empty() ? attention.heads : key_heads[layer];
    model.layers[layer] = {attention.key_heads > 0 ? Mixer(attention) : convolution,
                           read_dense(keys)};
  }
}

void write_lfm2_keys(const Model& model, WrittenKeys& keys) {
  keys.set_per_layer("attention.head_count_kv", model, key_heads_of);
}

Value lfm2_logits(Decoder& d) { return pre_norm_logits(d, {.output = "token_embd_norm"}); }

}  // namespace

Families lfm2_families() {
  return {{.model_type = "lfm2",
           .name_in_gguf = "lfm2",
           .defaults = usual_defaults(R"("hidden_size": 2560, "intermediate_size": 12288,
               "num_key_value_heads": 8, "max_position_embeddings": 128000, "norm_eps": 1e-5,
               "rope_theta": 1e6, "tie_word_embeddings": true, "conv_bias": false,
               "conv_L_cache": 3, "block_multiple_of": 256, "block_ffn_dim_multiplier": 1,
               "block_auto_adjust_ff_dim": true)"),
           .read_config = read_lfm2_config,
           .read_keys = read_lfm2_keys,
           .logits = lfm2_logits,
           .names = usual_names() | Names{{"token_embd_norm", "model.embedding_norm"}} |
                    in_layers({{"attn_norm", "operator_norm"},
                               {"attn_q_norm", "self_attn.q_layernorm"},
                               {"attn_k_norm", "self_attn.k_layernorm"},
                               {"attn_output", "self_attn.out_proj"},
                               {"shortconv.in_proj", "conv.in_proj"},
                               {"shortconv.conv", "conv.conv"},
                               {"shortconv.out_proj", "conv.out_proj"},
                               {"ffn_norm", "ffn_norm"},
                               {"ffn_gate", "feed_forward.w1"},
                               {"ffn_up", "feed_forward.w3"},
                               {"ffn_down", "feed_forward.w2"}}),
           .write_keys = write_lfm2_keys,
           .unknown_to_gguf = unknown_beyond_llama}};
}

}  // namespace tenon::models
