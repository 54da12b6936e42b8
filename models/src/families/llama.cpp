// Llama, and SmolLM3, which leaves RoPE out of some layers.
#include "families/llama.hpp"

#include <algorithm>

namespace tenon::models {
namespace {

void read_llama_config(const Config& config, Model& model) {
  read_llama_layers(config, model);
  std::vector<std::string_view> kept = attention_biases(config.get<bool>("attention_bias"));
  if (config.get<bool>("mlp_bias")) {
    kept.insert(kept.end(), {"blk.#.ffn_gate", "blk.#.ffn_up", "blk.#.ffn_down"});
  }
  keep_biases(model, kept);
}

/// GGUF files of Mistral and Mixtral have this architecture too.
void read_llama_keys(const Keys& keys, Model& model) {
  Attention attention = read_heads(keys, model);
  attention.rope = model.make_rope(read_whole_rope(keys, model, attention.head_size));
  // llama.cpp neither reads nor writes this key.
  attention.window = keys.size_or_zero("attention.sliding_window");
  std::ranges::fill(model.layers, with_feed_forward(keys, attention));
  if (const Keys own(keys.gguf, "tenon"); own.number("context_length")) {
    model.context_length = own.size("context_length");
  }
}

void skip_rope_every(size_t interval, Model& model) {
  for (size_t layer = interval - 1; layer < model.layers.size(); layer += interval) {
    model.layers[layer].attention()->rope = nullptr;
  }
}

void read_smollm3_config(const Config& config, Model& model) {
  read_llama_config(config, model);
  if (config.is_set("no_rope_layers")) {
    // Despite its name, the list has a 1 for each layer that uses RoPE.
    const auto rotating = config.get<std::vector<int>>("no_rope_layers");
    if (rotating.size() < model.layers.size()) {
      config.refuse("no_rope_layers", " has ", rotating.size(), " entries for ",
                    model.layers.size(), " layers");
    }
    for (size_t layer = 0; layer < model.layers.size(); ++layer) {
      if (rotating[layer] == 0) {
        model.layers[layer].attention()->rope = nullptr;
      }
    }
  } else {
    skip_rope_every(config.size("no_rope_layer_interval"), model);
  }
  const bool slides = config.get<bool>("use_sliding_window") && config.is_set("sliding_window");
  read_windows(config, model,
               [&](size_t layer) { return slides && !model.layers[layer].attention()->rope; });
}

void read_smollm3_keys(const Keys& keys, Model& model) {
  read_llama_layers(keys, model);
  skip_rope_every(4, model);
}

}  // namespace

void read_llama_layers(const Config& config, Model& model) {
  Attention attention = read_usual_settings(config, model);
  attention.rope = read_rope(config, model, attention.head_size);
  std::ranges::fill(model.layers, Layer{attention, Dense{config.size("intermediate_size")}});
}

void read_llama_layers(const Keys& keys, Model& model) {
  Attention attention = read_heads(keys, model);
  attention.rope = model.make_rope(read_whole_rope(keys, model, attention.head_size));
  std::ranges::fill(model.layers, Layer{attention, read_dense(keys)});
}

Families llama_families() {
  return {
      {.model_type = "llama",
       .name_in_gguf = "llama",
       .defaults = usual_defaults(R"("intermediate_size": 11008, "max_position_embeddings": 2048)"),
       .read_config = read_llama_config,
       .read_keys = read_llama_keys,
       .logits = usual_logits,
       .names = usual_names(),
       .interleaved_in_gguf = true},
      {.model_type = "smollm3",
       .name_in_gguf = "smollm3",
       .defaults = usual_defaults(R"("hidden_size": 2048, "intermediate_size": 11008,
               "num_hidden_layers": 36, "num_attention_heads": 16, "num_key_value_heads": 4,
               "rope_theta": 2e6, "no_rope_layer_interval": 4, "tie_word_embeddings": true)"),
       .read_config = read_smollm3_config,
       .read_keys = read_smollm3_keys,
       .logits = usual_logits,
       .names = usual_names(),
       .interleaved_in_gguf = true,
       .unknown_to_gguf = unknown_beyond_llama}};
}

}  // namespace tenon::models
