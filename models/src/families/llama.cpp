// Llama and its relatives, which differ in biases, norms on heads, windows and RoPE.
#include <numbers>

#include "families/decoder.hpp"
#include "families/folder_model.hpp"
#include "families/gguf_model.hpp"
#include "families/peaks.hpp"

namespace tenon::models {
namespace {

Value norm(Decoder& d, const Value& x, std::string_view name) {
  return rms_norm(x, d.weight(text(name, ".weight"), {x.shape().back().factor}), d.model.epsilon);
}

Value self_attention(Decoder& d, const Value& x, const Value& frequencies) {
  const Model& model = d.model;
  const auto project = [&](std::string_view name, int64_t count) {
    return d.heads(d.linear(x, name, count * model.head_size));
  };
  Value queries = project("blk.#.attn_q", model.heads);
  Value keys = project("blk.#.attn_k", model.key_heads);
  const Value values = project("blk.#.attn_v", model.key_heads);
  if (model.normalizes_heads) {
    queries = norm(d, queries, "blk.#.attn_q_norm");
    keys = norm(d, keys, "blk.#.attn_k_norm");
  }
  if (model.layers[d.layer].rotates) {
    queries = rope(queries, d.positions, frequencies, model.rope.interleaved);
    keys = rope(keys, d.positions, frequencies, model.rope.interleaved);
  }
  return d.linear(d.attend(queries, keys, values), "blk.#.attn_output", model.width);
}

Value feed_forward(Decoder& d, const Value& x) {
  const Value gate = d.linear(x, "blk.#.ffn_gate", d.model.hidden);
  const Value up = d.linear(x, "blk.#.ffn_up", d.model.hidden);
  return d.linear(d.activation(gate) * up, "blk.#.ffn_down", d.model.width);
}

Value logits(Decoder& d) {
  const Rope& rope = d.model.rope;
  const Value frequencies =
      d.graph.constant("frequencies", {std::ssize(rope.frequencies)}, rope.frequencies);
  Value x = d.look_up("token_embd.weight", d.model.vocabulary, d.tokens);
  for (d.layer = 0; d.layer < std::ssize(d.model.layers); ++d.layer) {
    x = x + self_attention(d, norm(d, x, "blk.#.attn_norm"), frequencies);
    x = x + feed_forward(d, norm(d, x, "blk.#.ffn_norm"));
  }
  return d.to_vocabulary(norm(d, gather(x, d.rows), "output_norm"));
}

CachePeaks cache_peaks(const Model& model, int64_t layer) {
  const auto projected = [&](std::string_view name) {
    return linear_peak(model, layer, "blk.#.attn_norm", name, 0, model.key_heads * model.head_size);
  };
  const double keys = model.normalizes_heads ? norm_peak(model, layer, "blk.#.attn_k_norm")
                                             : projected("blk.#.attn_k");
  // RoPE may turn the whole length of a pair onto one of its values.
  return {std::numbers::sqrt2 * keys, projected("blk.#.attn_v")};
}

// ---- config.json ----

void read_shared_config(const Config& config, Model& model) {
  model.width = config.size("hidden_size");
  model.hidden = config.size("intermediate_size");
  model.heads = config.size("num_attention_heads");
  model.key_heads = config.size_or("num_key_value_heads", model.heads);
  model.head_size = config.size_or("head_dim", model.width / model.heads);
  model.context_length = config.size("max_position_embeddings");
  model.set_layer_count(config.size("num_hidden_layers"));
  model.epsilon = config.get<double>("rms_norm_eps");
  model.activation = read_activation(config, "hidden_act");
  read_rope(config, model);
}

void keep_biases_of(bool attention, bool feed_forward, Model& model) {
  std::vector<std::string_view> kept;
  if (attention) {
    kept = {"blk.#.attn_q", "blk.#.attn_k", "blk.#.attn_v", "blk.#.attn_output"};
  }
  if (feed_forward) {
    kept.insert(kept.end(), {"blk.#.ffn_gate", "blk.#.ffn_up", "blk.#.ffn_down"});
  }
  keep_biases(model, kept);
}

/// `slides` says which layers have the window, unless layer_types does.
void read_windows(const Config& config, Model& model, const std::function<bool(size_t)>& slides) {
  const bool listed = config.is_set("layer_types");
  const auto types = config.get_or("layer_types", std::vector<std::string>());
  if (listed && types.size() != model.layers.size()) {
    config.refuse("layer_types", " has ", types.size(), " entries for ", model.layers.size(),
                  " layers");
  }
  for (size_t layer = 0; layer < model.layers.size(); ++layer) {
    if (listed ? types[layer] == "sliding_attention" : slides(layer)) {
      model.layers[layer].window = config.size("sliding_window");
    } else if (listed && types[layer] != "full_attention") {
      config.refuse("layer_types", " has \"", types[layer],
                    "\", which is not supported; these are: full_attention, sliding_attention");
    }
  }
}

void read_llama_config(const Config& config, Model& model) {
  read_shared_config(config, model);
  keep_biases_of(config.get<bool>("attention_bias"), config.get<bool>("mlp_bias"), model);
}

void read_mistral_config(const Config& config, Model& model) {
  read_shared_config(config, model);
  keep_biases(model, {});
  read_windows(config, model, [&](size_t) { return config.is_set("sliding_window"); });
}

void read_qwen_windows(const Config& config, Model& model) {
  const bool used = config.get<bool>("use_sliding_window");
  read_windows(config, model, [&](size_t layer) {
    return used && config.is_set("sliding_window") &&
           std::cmp_greater_equal(layer, config.get<int64_t>("max_window_layers"));
  });
  if (!used && std::ranges::any_of(model.layers, &LayerSettings::window)) {
    config.refuse("layer_types", " has sliding_attention, and use_sliding_window is false");
  }
}

void read_qwen2_config(const Config& config, Model& model) {
  read_shared_config(config, model);
  keep_biases(model, {"blk.#.attn_q", "blk.#.attn_k", "blk.#.attn_v"});
  read_qwen_windows(config, model);
}

void read_qwen3_config(const Config& config, Model& model) {
  read_shared_config(config, model);
  model.normalizes_heads = true;
  keep_biases_of(config.get<bool>("attention_bias"), false, model);
  read_qwen_windows(config, model);
}

void skip_rope_every(size_t interval, Model& model) {
  for (size_t layer = interval - 1; layer < model.layers.size(); layer += interval) {
    model.layers[layer].rotates = false;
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
      model.layers[layer].rotates = rotating[layer] != 0;
    }
  } else {
    skip_rope_every(config.size("no_rope_layer_interval"), model);
  }
  const bool slides = config.get<bool>("use_sliding_window") && config.is_set("sliding_window");
  read_windows(config, model, [&](size_t layer) { return slides && !model.layers[layer].rotates; });
}

// ---- GGUF ----

/// A file may hold the rows of Q, K and V in one tensor.
void split_fused_projections(Model& model) {
  const int64_t query_rows = model.heads * model.head_size;
  const int64_t key_rows = model.key_heads * model.head_size;
  const int64_t all_rows = query_rows + 2 * key_rows;
  for (size_t layer = 0; layer < model.layers.size(); ++layer) {
    for (const auto& [suffix, shape] :
         {std::pair(".weight", Shape{all_rows, model.width}), {".bias", Shape{all_rows}}}) {
      const std::string name = text("blk.", layer, ".attn_qkv", suffix);
      const auto found = model.weights.find(name);
      if (found == model.weights.end()) {
        continue;
      }
      Weight rest = model.weights.extract(found).mapped();
      if (rest.shape != shape || (rest.format != 0 && shape.size() == 1)) {
        refuse(model.path, "the tensor ", name, " does not fit the model's heads");
      }
      const size_t row_bytes = rest.bytes.size() / all_rows;
      for (const auto& [part, rows] :
           {std::pair("q", query_rows), {"k", key_rows}, {"v", key_rows}}) {
        Weight& own = model.weights[text("blk.", layer, ".attn_", part, suffix)] = rest;
        own.shape[0] = rows;
        own.bytes = rest.bytes.substr(0, rows * row_bytes);
        rest.bytes.remove_prefix(own.bytes.size());
      }
    }
  }
}

void read_shared_keys(const Keys& keys, Model& model) {
  read_rope(keys, model);
  split_fused_projections(model);
}

void read_llama_keys(const Keys& keys, Model& model) {
  read_shared_keys(keys, model);
  read_window(keys, model);
}

void read_qwen3_keys(const Keys& keys, Model& model) {
  read_shared_keys(keys, model);
  model.normalizes_heads = true;
}

void read_smollm3_keys(const Keys& keys, Model& model) {
  read_shared_keys(keys, model);
  skip_rope_every(4, model);
}

/// llama.cpp loads these tensors only for Llama itself.
const char* unknown_beyond_llama(const Model& model) {
  if (model.find("blk.#.attn_output.bias", 0) != nullptr) {
    return "attention_bias";
  }
  if (model.find("blk.#.ffn_up.bias", 0) != nullptr) {
    return "mlp_bias";
  }
  return model.rope.settings_for_gguf().divisors.empty()
             ? nullptr
             : "RoPE scaling (llama3, or YaRN with beta_fast, beta_slow or truncate)";
}

const char* unknown_to_qwen2(const Model& model) {
  return model.heads * model.head_size != model.width ? "head_dim" : unknown_beyond_llama(model);
}

Family relative(Family family) {
  // Of two equal keys, the later counts.
  family.defaults = text(R"({"hidden_size": 4096, "num_attention_heads": 32,
      "num_hidden_layers": 32, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
      "hidden_act": "silu", "rope_theta": 1e4, "attention_bias": false, "mlp_bias": false,
      "use_sliding_window": false, "tie_word_embeddings": false, )",
                         family.defaults, "}");
  family.logits = logits;
  family.cache_peaks = cache_peaks;
  family.names = {{"token_embd", "model.embed_tokens"},
                  {"blk.#.attn_norm", "model.layers.#.input_layernorm"},
                  {"blk.#.attn_q", "model.layers.#.self_attn.q_proj"},
                  {"blk.#.attn_k", "model.layers.#.self_attn.k_proj"},
                  {"blk.#.attn_v", "model.layers.#.self_attn.v_proj"},
                  {"blk.#.attn_q_norm", "model.layers.#.self_attn.q_norm"},
                  {"blk.#.attn_k_norm", "model.layers.#.self_attn.k_norm"},
                  {"blk.#.attn_output", "model.layers.#.self_attn.o_proj"},
                  {"blk.#.ffn_norm", "model.layers.#.post_attention_layernorm"},
                  {"blk.#.ffn_gate", "model.layers.#.mlp.gate_proj"},
                  {"blk.#.ffn_up", "model.layers.#.mlp.up_proj"},
                  {"blk.#.ffn_down", "model.layers.#.mlp.down_proj"},
                  {"output_norm", "model.norm"},
                  {"output", "lm_head"}};
  return family;
}

}  // namespace

std::vector<Family> llama_families() {
  const std::string qwen = R"("intermediate_size": 22016, "num_key_value_heads": 32,
      "sliding_window": 4096, "max_window_layers": 28)";
  return {
      relative({.model_type = "llama",
                .name_in_gguf = "llama",
                .defaults = R"("intermediate_size": 11008, "max_position_embeddings": 2048)",
                .read_config = read_llama_config,
                .read_keys = read_llama_keys,
                .interleaved_in_gguf = true}),
      relative({.model_type = "mistral",
                .name_in_gguf = "llama",
                .defaults = R"("intermediate_size": 14336, "num_key_value_heads": 8,
                    "max_position_embeddings": 131072, "sliding_window": 4096)",
                .read_config = read_mistral_config,
                .read_keys = read_llama_keys,
                .interleaved_in_gguf = true}),
      relative({.model_type = "qwen2",
                .name_in_gguf = "qwen2",
                .defaults = qwen,
                .read_config = read_qwen2_config,
                .read_keys = read_shared_keys,
                .unknown_to_gguf = unknown_to_qwen2}),
      relative({.model_type = "qwen3",
                .name_in_gguf = "qwen3",
                .defaults = qwen + R"(, "head_dim": 128)",
                .read_config = read_qwen3_config,
                .read_keys = read_qwen3_keys,
                .unknown_to_gguf = unknown_beyond_llama}),
      relative({.model_type = "smollm3",
                .name_in_gguf = "smollm3",
                .defaults = R"("hidden_size": 2048, "intermediate_size": 11008,
                    "num_hidden_layers": 36, "num_attention_heads": 16, "num_key_value_heads": 4,
                    "rope_theta": 2e6, "no_rope_layer_interval": 4, "tie_word_embeddings": true)",
                .read_config = read_smollm3_config,
                .read_keys = read_smollm3_keys,
                .unknown_to_gguf = unknown_beyond_llama,
                .interleaved_in_gguf = true}),
  };
}

}  // namespace tenon::models
