// Gemma 3: norms before and after each part of a layer, and a window in five of six layers.
#include "families/gemma3.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::models {
namespace {

/// Gemma 3's context length already includes the factor of a linear scaling.
std::shared_ptr<const Rope> make_gemma3_rope(Model& model, RopeSettings settings) {
  if (settings.scaling == RopeScaling::Linear) {
    settings.original_context = static_cast<double>(model.context_length) / settings.factor;
  }
  return model.make_rope(settings);
}

/// The older keys rope_scaling and rope_theta are for the layers without a window.
std::shared_ptr<const Rope> read_gemma3_rope(const Config& config, Model& model, bool slides) {
  const char* type = slides ? "sliding_attention" : "full_attention";
  const Json& given = member(config["rope_parameters"], type);
  Json settings = given.is_object() ? given : Json::object();
  if (!slides && config["rope_scaling"].is_object()) {
    settings.update(config["rope_scaling"]);
  }
  if (!settings.contains("rope_theta")) {
    settings["rope_theta"] = config.positive(slides ? "rope_local_base_freq" : "rope_theta");
  }
  const Config rope(std::move(settings), config.file(), text("rope_parameters.", type, "."));
  return make_gemma3_rope(model, read_whole_rope(config, rope, model, config.size("head_dim")));
}

void read_gemma3_config(const Config& config, Model& model) {
  if (config.get_or("use_bidirectional_attention", false)) {
    config.refuse("use_bidirectional_attention",
                  " is true, and only causal attention is supported");
  }
  read_gemma_layers(config, model, config.size("sliding_window_pattern"));
  model.gain_offset = 1;
  require_rope_by_layer_type(config);
  const auto full = read_gemma3_rope(config, model, false);
  const auto sliding = read_gemma3_rope(config, model, true);
  for (Layer& layer : model.layers) {
    Attention& attention = *layer.attention();
    attention.rope = attention.window > 0 ? sliding : full;
    attention.score_factor = std::sqrt(static_cast<double>(attention.head_size) /
                                       config.positive("query_pre_attn_scalar"));
  }
}

void read_gemma3_keys(const Keys& keys, Model& model) {
  read_gemma_keys(keys, model);
  Attention full = read_heads(keys, model);
  full.normalizes_heads = true;
  full.rope = make_gemma3_rope(model, read_whole_rope(keys, model, full.head_size));
  // No key holds the scale of scores. Only the largest model, of 62 layers, has one of its own.
  if (model.layers.size() == 62) {
    full.score_factor = std::sqrt(static_cast<double>(full.head_size * full.heads) /
                                  static_cast<double>(model.width));
  }
  Attention sliding = full;
  sliding.window = keys.size_or_zero("attention.sliding_window");
  sliding.rope = model.make_rope(
      {.base = keys.positive("rope.freq_base_swa", 1e4), .dimensions = full.head_size});
  const std::vector<int64_t> slides = sliding_layers(keys, model, 6);
  for (size_t layer = 0; layer < slides.size(); ++layer) {
    model.layers[layer] = {slides[layer] != 0 && sliding.window > 0 ? sliding : full,
                           read_dense(keys)};
  }
}

void write_gemma3_keys(const Model& model, WrittenKeys& keys) {
  keys.set_sliding_layers(model, 6);
  if (const Attention* sliding = first_attention(model, true)) {
    keys.own.set_real("rope.freq_base_swa", sliding->rope->settings.base);
  }
}

Value gemma3_logits(Decoder& d) {
  Value x = gemma_embeddings(d);
  for (d.layer = 0; d.layer < std::ssize(d.model.layers); ++d.layer) {
    x = x + d.norm(mix(d, d.norm(x, "blk.#.attn_norm")), "blk.#.post_attention_norm");
    x = x + d.norm(feed_forward(d, d.norm(x, "blk.#.ffn_norm")), "blk.#.post_ffw_norm");
  }
  return final_logits(d, x);
}

}  // namespace

std::string gemma_defaults() {
  return R"("hidden_size": 2304, "intermediate_size": 9216, "num_attention_heads": 8,
      "num_key_value_heads": 4, "head_dim": 256, "hidden_activation": "gelu_pytorch_tanh",
      "max_position_embeddings": 131072, "tie_word_embeddings": true, )";
}

Names gemma_names() {
  return usual_names() | in_layers({{"post_attention_norm", "post_attention_layernorm"},
                                    {"ffn_norm", "pre_feedforward_layernorm"},
                                    {"post_ffw_norm", "post_feedforward_layernorm"}});
}

void read_gemma_layers(const Config& config, Model& model, int64_t period) {
  Attention attention = read_sizes(config, model);
  attention.normalizes_heads = true;
  model.epsilon = config.get<double>("rms_norm_eps");
  model.activation = read_activation(config, "hidden_activation");
  if (config.is_set("final_logit_softcapping")) {
    model.logit_cap = config.positive("final_logit_softcapping");
  }
  std::ranges::fill(model.layers, Layer{attention, Dense{config.size("intermediate_size")}});
  read_windows(config, model, [&](size_t layer) { return (layer + 1) % period != 0; });
  keep_biases(model, attention_biases(config.get<bool>("attention_bias")));
}

void read_gemma_keys(const Keys& keys, Model& model) {
  model.activation = Activation::GeluTanh;
  if (keys.number("final_logit_softcapping").value_or(0) != 0) {
    model.logit_cap = keys.positive("final_logit_softcapping", 0);
  }
}

void require_rope_by_layer_type(const Config& config) {
  for (const auto& entry : config["rope_parameters"].items()) {
    if ((entry.key() != "full_attention" && entry.key() != "sliding_attention") ||
        !entry.value().is_object()) {
      config.refuse("rope_parameters", " must have objects for full_attention and ",
                    "sliding_attention, and nothing else");
    }
  }
}

Value gemma_embeddings(Decoder& d) { return d.embed() * std::sqrt(d.model.width); }

Families gemma3_families() {
  return {{.model_type = "gemma3_text",
           .wrappers = {"gemma3"},
           .name_in_gguf = "gemma3",
           .defaults = usual_defaults(gemma_defaults() + R"("num_hidden_layers": 26,
               "query_pre_attn_scalar": 256, "sliding_window": 4096, "sliding_window_pattern": 6,
               "rope_theta": 1e6, "rope_local_base_freq": 1e4)"),
           .read_config = read_gemma3_config,
           .read_keys = read_gemma3_keys,
           .logits = gemma3_logits,
           .names = gemma_names(),
           .write_keys = write_gemma3_keys,
           .unknown_to_gguf = unknown_beyond_llama}};
}

}  // namespace tenon::models
