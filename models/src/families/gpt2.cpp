// GPT-2.
#include "families/decoder.hpp"
#include "families/folder_model.hpp"
#include "families/gguf_model.hpp"
#include "families/peaks.hpp"

namespace tenon::models {
namespace {

Value biased_norm(Decoder& d, const Value& x, std::string_view name) {
  const Value weight = d.weight(text(name, ".weight"), {d.model.width});
  return layer_norm(x, weight, d.weight(text(name, ".bias"), {d.model.width}), d.model.epsilon);
}

Value self_attention(Decoder& d, const Value& x) {
  const int64_t width = d.model.width;
  const Value all = d.linear(x, "blk.#.attn_qkv", 3 * width);
  const auto third = [&](int64_t number) { return d.heads(slice(all, 1, number * width, width)); };
  return d.linear(d.attend(third(0), third(1), third(2)), "blk.#.attn_output", width);
}

Value plain_feed_forward(Decoder& d, const Value& x) {
  return d.linear(d.activation(d.linear(x, "blk.#.ffn_up", d.model.hidden)), "blk.#.ffn_down",
                  d.model.width);
}

Value gpt2_logits(Decoder& d) {
  Value x = d.look_up("token_embd.weight", d.model.vocabulary, d.tokens);
  x = x + d.look_up("position_embd.weight", d.model.context_length, d.positions);
  for (d.layer = 0; d.layer < std::ssize(d.model.layers); ++d.layer) {
    x = x + self_attention(d, biased_norm(d, x, "blk.#.attn_norm"));
    x = x + plain_feed_forward(d, biased_norm(d, x, "blk.#.ffn_norm"));
  }
  return d.to_vocabulary(biased_norm(d, gather(x, d.rows), "output_norm"));
}

CachePeaks gpt2_cache_peaks(const Model& model, int64_t layer) {
  const auto third = [&](int64_t number) {
    return linear_peak(model, layer, "blk.#.attn_norm", "blk.#.attn_qkv", number * model.width,
                       model.width);
  };
  return {third(1), third(2)};
}

void read_gpt2_config(const Config& config, Model& model) {
  // The names that other models use replace GPT-2's own.
  const auto size = [&](const char* usual, const char* own) {
    return config.size(config.has(usual) ? usual : own);
  };
  model.width = size("hidden_size", "n_embd");
  model.hidden = config.size_or("n_inner", 4 * model.width);
  model.heads = size("num_attention_heads", "n_head");
  if (model.width % model.heads != 0) {
    config.refuse("n_head", " is ", model.heads, ", which does not divide the width ", model.width);
  }
  model.key_heads = model.heads;
  model.head_size = model.width / model.heads;
  model.context_length = size("max_position_embeddings", "n_positions");
  model.set_layer_count(size("num_hidden_layers", "n_layer"));
  model.epsilon = config.get<double>("layer_norm_epsilon");
  model.activation = read_activation(config, "activation_function");
  const double factor = config.get<bool>("scale_attn_weights") ? 1 : std::sqrt(model.head_size);
  const bool by_layer = config.get<bool>("scale_attn_by_inverse_layer_idx");
  for (size_t layer = 0; layer < model.layers.size(); ++layer) {
    model.layers[layer].score_factor = by_layer ? factor / static_cast<double>(layer + 1) : factor;
  }
  if (config.get<bool>("add_cross_attention")) {
    config.refuse("add_cross_attention", " is true, and a model with an encoder is not supported");
  }
  keep_biases(model, {"blk.#.attn_norm", "blk.#.attn_qkv", "blk.#.attn_output", "blk.#.ffn_norm",
                      "blk.#.ffn_up", "blk.#.ffn_down", "output_norm"});
}

void read_gpt2_keys(const Keys& keys, Model& model) {
  keys.require("attention.head_count_kv", model.heads, "each of GPT-2's heads has its own keys");
  if (model.heads * model.head_size != model.width) {
    keys.refuse("attention.head_count", " times the length of a key must be the width");
  }
  model.activation = Activation::GeluTanh;
}

}  // namespace

Family gpt2_family() {
  return {.model_type = "gpt2",
          .name_in_gguf = "gpt2",
          .defaults = R"({"n_embd": 768, "n_head": 12, "n_layer": 12, "n_positions": 1024,
              "layer_norm_epsilon": 1e-5, "activation_function": "gelu_new",
              "scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false,
              "add_cross_attention": false, "tie_word_embeddings": true})",
          .read_config = read_gpt2_config,
          .read_keys = read_gpt2_keys,
          .logits = gpt2_logits,
          .cache_peaks = gpt2_cache_peaks,
          .names = {{"token_embd", "transformer.wte"},
                    {"position_embd", "transformer.wpe"},
                    {"blk.#.attn_norm", "transformer.h.#.ln_1"},
                    {"blk.#.attn_qkv", "transformer.h.#.attn.c_attn"},
                    {"blk.#.attn_output", "transformer.h.#.attn.c_proj"},
                    {"blk.#.ffn_norm", "transformer.h.#.ln_2"},
                    {"blk.#.ffn_up", "transformer.h.#.mlp.c_fc"},
                    {"blk.#.ffn_down", "transformer.h.#.mlp.c_proj"},
                    {"output_norm", "transformer.ln_f"},
                    {"output", "lm_head"}},
          .epsilon_key = "attention.layer_norm_epsilon",
          .transposed_in_folders = true};
}

}  // namespace tenon::models
