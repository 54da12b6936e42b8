// GPT-2: learned positions, layer norms, and one matrix for queries, keys and values.
#include <algorithm>
#include <cmath>

#include "families/families.hpp"

namespace tenon::models {
namespace {

Value biased_norm(Decoder& d, const Value& x, std::string_view name) {
  const Value weight = d.weight(text(name, ".weight"), {d.model.width});
  return layer_norm(x, weight, d.weight(text(name, ".bias"), {d.model.width}), d.model.epsilon);
}

Value gpt2_attention(Decoder& d, const Value& x) {
  const Attention& settings = *d.settings().attention();
  const int64_t width = d.model.width;
  const Value all = d.linear(x, "blk.#.attn_qkv", 3 * width);
  const auto third = [&](int64_t number) {
    return split_heads(slice(all, 1, number * width, width), settings.head_size);
  };
  return d.linear(attend(d, settings, third(0), third(1), third(2)), "blk.#.attn_output", width);
}

Value gpt2_logits(Decoder& d) {
  Value x = d.embed();
  x = x + d.look_up("position_embd.weight", {d.model.context_length, d.model.width},
                    d.inputs.positions);
  for (d.layer = 0; d.layer < std::ssize(d.model.layers); ++d.layer) {
    x = x + gpt2_attention(d, biased_norm(d, x, "blk.#.attn_norm"));
    x = x + feed_forward(d, biased_norm(d, x, "blk.#.ffn_norm"));
  }
  return d.to_vocabulary(biased_norm(d, gather(x, d.inputs.rows), "output_norm"));
}

void read_gpt2_config(const Config& config, Model& model) {
  // The names that other models use replace GPT-2's own.
  const auto size = [&](const char* usual, const char* own) {
    return config.size(config.has(usual) ? usual : own);
  };
  model.width = size("hidden_size", "n_embd");
  const Dense plain{config.size_or("n_inner", 4 * model.width), false};
  const int64_t heads = size("num_attention_heads", "n_head");
  if (model.width % heads != 0) {
    config.refuse("n_head", " is ", heads, ", which does not divide the width ", model.width);
  }
  Attention attention{heads, heads, model.width / heads};
  model.context_length = size("max_position_embeddings", "n_positions");
  model.set_layer_count(size("num_hidden_layers", "n_layer"));
  model.epsilon = config.get<double>("layer_norm_epsilon");
  model.activation = read_activation(config, "activation_function");
  const double factor = config.get<bool>("scale_attn_weights") ? 1 : std::sqrt(attention.head_size);
  const bool by_layer = config.get<bool>("scale_attn_by_inverse_layer_idx");
  for (size_t layer = 0; layer < model.layers.size(); ++layer) {
    attention.score_factor = by_layer ? factor / static_cast<double>(layer + 1) : factor;
    model.layers[layer] = {attention, plain};
  }
  if (config.get<bool>("add_cross_attention")) {
    config.refuse("add_cross_attention", " is true, and a model with an encoder is not supported");
  }
  keep_biases(model, {"blk.#.attn_norm", "blk.#.attn_qkv", "blk.#.attn_output", "blk.#.ffn_norm",
                      "blk.#.ffn_up", "blk.#.ffn_down", "output_norm"});
}

void read_gpt2_keys(const Keys& keys, Model& model) {
  const Attention attention = read_heads(keys, model);
  keys.require("attention.head_count_kv", attention.heads,
               "each of GPT-2's heads has its own keys");
  if (attention.heads * attention.head_size != model.width) {
    keys.refuse("attention.head_count", " times the length of a key must be the width");
  }
  model.activation = Activation::GeluTanh;
  std::ranges::fill(model.layers, Layer{attention, Dense{read_dense(keys).hidden, false}});
}

}  // namespace

Families gpt2_families() {
  return {{.model_type = "gpt2",
           .name_in_gguf = "gpt2",
           .defaults = R"({"n_embd": 768, "n_head": 12, "n_layer": 12, "n_positions": 1024,
               "layer_norm_epsilon": 1e-5, "activation_function": "gelu_new",
               "scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false,
               "add_cross_attention": false, "tie_word_embeddings": true})",
           .read_config = read_gpt2_config,
           .read_keys = read_gpt2_keys,
           .logits = gpt2_logits,
           .names = Names{{"token_embd", "transformer.wte"}, {"position_embd", "transformer.wpe"}} |
                    in_layers({{"attn_norm", "ln_1"},
                               {"attn_qkv", "attn.c_attn"},
                               {"attn_output", "attn.c_proj"},
                               {"ffn_norm", "ln_2"},
                               {"ffn_up", "mlp.c_fc"},
                               {"ffn_down", "mlp.c_proj"}},
                              "transformer.h.#.") |
                    Names{{"output_norm", "transformer.ln_f"}, {"output", "lm_head"}},
           .transposed_in_folders = true,
           .epsilon_key = "attention.layer_norm_epsilon",
           .tokenizer_class = "GPT2Tokenizer",
           .pre_tokenizer = "gpt-2"}};
}

}  // namespace tenon::models
