// Gemma 4. Its layers without a window have wider heads. The small models give each layer an
// embedding of its own and share caches among their last layers; a larger one has experts beside
// each dense part.
#include <charconv>
#include <cmath>
#include <limits>

#include "families/gemma3.hpp"

namespace tenon::models {
namespace {

struct Gemma4Settings {
  int64_t layer_embedding = 0;  // its width, or 0 if layers have none
};

// ---- Layers ----

/// [tokens, layers, width of each]: from a table, and from the usual embedding.
Value layer_embeddings(Decoder& d, const Value& embedded, int64_t size) {
  const int64_t all = std::ssize(d.model.layers) * size;
  const Weight* table = d.model.find("per_layer_token_embd.weight", 0);
  // A token past a shorter table is one that only a tower gives.
  const int64_t rows = table != nullptr && !table->shape.empty() ? table->shape[0] : 1;
  const Value own = d.look_up("per_layer_token_embd.weight", {rows, all}, d.inputs.tokens);
  const Value projected =
      d.linear(embedded, "per_layer_model_proj", all) / std::sqrt(d.model.width);
  return (d.norm(split_heads(projected, size), "per_layer_proj_norm") +
          split_heads(own, size) * std::sqrt(size)) *
         std::sqrt(0.5);
}

Value gemma4_feed_forward(Decoder& d, const Value& x) {
  const Value y = dense(d, d.norm(x, "blk.#.ffn_norm"), *d.settings().dense);
  if (!d.settings().experts) {
    return y;
  }
  const double shorter = 1 / std::sqrt(d.model.width);
  const Value gains = d.floats("blk.#.ffn_gate_inp.scale", {d.model.width},
                               [&](double gain) { return gain * shorter; });
  const Value mixed =
      mixture(d, d.norm(x, "blk.#.pre_ffw_norm_2"), rms_norm(x, gains, d.model.epsilon));
  return d.norm(y, "blk.#.post_ffw_norm_1") + d.norm(mixed, "blk.#.post_ffw_norm_2");
}

Value gemma4_logits(Decoder& d) {
  const int64_t size = std::any_cast<Gemma4Settings>(d.model.own_settings).layer_embedding;
  Value x = gemma_embeddings(d);
  const Value embeddings = size > 0 ? layer_embeddings(d, x, size) : Value();
  for (d.layer = 0; d.layer < std::ssize(d.model.layers); ++d.layer) {
    x = x + d.norm(mix(d, d.norm(x, "blk.#.attn_norm")), "blk.#.post_attention_norm");
    x = x + d.norm(gemma4_feed_forward(d, x), "blk.#.post_ffw_norm");
    if (embeddings) {
      const Value gate = activate(d.linear(x, "blk.#.inp_gate", size), d.model.activation);
      const Value own = join_heads(slice(embeddings, 1, d.layer, 1));
      x = x + d.norm(d.linear(gate * own, "blk.#.proj", d.model.width), "blk.#.post_norm");
    }
    if (d.has("blk.#.layer_output_scale.weight")) {
      x = x * d.floats("blk.#.layer_output_scale.weight", {1});
    }
  }
  return final_logits(d, x);
}

// ---- Both kinds of file ----

/// Scores are not scaled, and values have a norm.
void finish_attention(Attention& attention) {
  attention.normalizes_heads = true;
  attention.normalizes_values = true;
  attention.score_factor = std::sqrt(attention.head_size);
}

/// Each of the last `count` layers reads the cache of the latest earlier layer of its kind. Returns
/// false if there is none, or if it has other heads.
bool share_caches(Model& model, int64_t count) {
  const int64_t first = std::max<int64_t>(std::ssize(model.layers) - count, 0);
  for (int64_t layer = first; layer < std::ssize(model.layers); ++layer) {
    Attention& attention = *model.layers[layer].attention();
    for (int64_t earlier = 0; earlier < first; ++earlier) {
      if (model.layers[earlier].attention()->window == attention.window) {
        attention.shared_layer = earlier;
      }
    }
    if (!attention.shared_layer ||
        model.layers[*attention.shared_layer].attention()->head_size != attention.head_size) {
      return false;
    }
    for (const char* name : {"attn_k", "attn_v", "attn_k_norm"}) {
      model.mark_spare(model.name_in_files(text("blk.#.", name, ".weight"), layer));
    }
  }
  return true;
}

// ---- config.json ----

/// The scaling "proportional" turns only the first pairs, at the frequencies of a whole head.
std::shared_ptr<const Rope> read_gemma4_rope(const Config& config, Model& model,
                                             const Attention& attention) {
  const Config rope = config.inner("rope_parameters")
                          .inner(attention.window > 0 ? "sliding_attention" : "full_attention");
  if (rope_type(rope) != "proportional") {
    return model.make_rope(read_whole_rope(config, rope, model, attention.head_size));
  }
  limits::kHeadSize.check(attention.head_size, config.file());
  RopeSettings settings{.base = rope.positive("rope_theta"), .dimensions = attention.head_size};
  settings.divisors.resize(turned_dimensions(config, rope, attention.head_size) / 2,
                           static_cast<float>(rope.get_or("factor", 1.0)));
  settings.divisors.resize(attention.head_size / 2, std::numeric_limits<float>::infinity());
  return model.make_rope(settings);
}

/// transformers saves the sizes of the wider heads for each layer, in place of the two older keys.
void read_head_sizes(const Config& config, Model& model) {
  for (Layer& layer : model.layers) {
    Attention& attention = *layer.attention();
    attention.values_are_keys = attention.window == 0 && config.get<bool>("attention_k_eq_v");
    if (attention.window == 0 && !config.is_set("per_layer_config")) {
      attention.head_size = config.size("global_head_dim");
      if (attention.values_are_keys) {
        attention.key_heads = config.size_or("num_global_key_value_heads", attention.key_heads);
      }
    }
  }
  const Config layers = config.inner("per_layer_config");
  for (const auto& entry : config["per_layer_config"].items()) {
    const std::string& digits = entry.key();
    size_t number = model.layers.size();
    std::from_chars(digits.data(), digits.data() + digits.size(), number);
    const Config own = layers.inner(digits.c_str());
    const size_t known = (own.has("head_dim") ? 1 : 0) + (own.has("num_key_value_heads") ? 1 : 0);
    if (number >= model.layers.size() || entry.value().size() != known) {
      layers.refuse(digits.c_str(), " may set only a layer's head_dim and num_key_value_heads");
    }
    Attention& attention = *model.layers[number].attention();
    attention.head_size = own.size_or("head_dim", attention.head_size);
    attention.key_heads = own.size_or("num_key_value_heads", attention.key_heads);
  }
}

void read_gemma4_config(const Config& config, Model& model) {
  if (config["use_bidirectional_attention"] == "all") {
    config.refuse("use_bidirectional_attention", " is all, and only causal attention is supported");
  }
  read_gemma_layers(config, model, 6);
  require_rope_by_layer_type(config);
  if (!model.layers.empty()) {
    model.layers.back().attention()->window = 0;  // as transformers has it
  }
  read_head_sizes(config, model);
  std::map<std::pair<int64_t, int64_t>, std::shared_ptr<const Rope>> ropes;
  for (Layer& layer : model.layers) {
    Attention& attention = *layer.attention();
    finish_attention(attention);
    auto& known = ropes[{attention.window, attention.head_size}];
    known = known ? known : read_gemma4_rope(config, model, attention);
    attention.rope = known;
    if (config.get<bool>("enable_moe_block")) {
      layer.experts = Experts{.count = config.size("num_experts"),
                              .each = {config.size("moe_intermediate_size")},
                              .router = {.used = config.size("top_k_experts")}};
    }
  }
  if (!share_caches(model, config.get<uint32_t>("num_kv_shared_layers"))) {
    config.refuse("num_kv_shared_layers", " leaves a layer with no earlier one of its kind");
  }
  for (Layer& layer : model.layers) {
    const bool doubled = layer.attention()->shared_layer && config.get<bool>("use_double_wide_mlp");
    layer.dense->hidden *= doubled ? 2 : 1;
  }
  const char* key = "hidden_size_per_layer_input";
  model.own_settings = Gemma4Settings{config.get_or(key, 0.0) != 0 ? config.size(key) : 0};
}

// ---- GGUF ----

void read_gemma4_keys(const Keys& keys, Model& model) {
  read_gemma_keys(keys, model);
  Attention full = read_heads(keys, model, 1);
  full.rope = model.make_rope(read_whole_rope(keys, model, full.head_size));
  Attention sliding = full;
  sliding.head_size = keys.size("attention.key_length_swa");
  keys.require("attention.value_length_swa", sliding.head_size,
               "keys and values have one length here");
  keys.require("rope.dimension_count_swa", sliding.head_size,
               "this architecture turns whole heads");
  sliding.window = keys.size("attention.sliding_window");
  sliding.rope = model.make_rope(
      {.base = keys.positive("rope.freq_base_swa", 1e4), .dimensions = sliding.head_size});

  const std::vector<int64_t> slides = sliding_layers(keys, model, 6);
  const std::vector<int64_t> key_heads = keys.sizes("attention.head_count_kv", model);
  const std::vector<int64_t> hidden = keys.sizes("feed_forward_length", model);
  for (int64_t layer = 0; layer < std::ssize(slides); ++layer) {
    Attention attention = slides[layer] != 0 ? sliding : full;
    attention.key_heads = key_heads[layer];
    attention.values_are_keys = model.find("blk.#.attn_v.weight", layer) == nullptr &&
                                model.find("blk.#.attn_qkv.weight", layer) == nullptr;
    finish_attention(attention);
    model.layers[layer] = {attention, Dense{hidden[layer]}};
    if (keys.size_or_zero("expert_count") > 0) {
      model.layers[layer].experts = read_experts(keys);
    }
  }
  if (!share_caches(model, keys.size_or_zero("attention.shared_kv_layers"))) {
    keys.refuse("attention.shared_kv_layers", " leaves a layer with no earlier one of its kind");
  }
  model.own_settings = Gemma4Settings{keys.size_or_zero("embedding_length_per_layer_input")};
}

void write_gemma4_keys(const Model& model, WrittenKeys& keys) {
  keys.set_sliding_layers(model, 0);
  keys.set_per_layer("attention.head_count_kv", model, key_heads_of);
  keys.set_per_layer("feed_forward_length", model,
                     [](const Layer& layer) { return layer.dense->hidden; });
  const Attention* found = first_attention(model, true);
  const Attention& sliding = found != nullptr ? *found : *model.layers[0].attention();
  for (const char* key :
       {"attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"}) {
    keys.own.set_count(key, sliding.head_size);
  }
  keys.own.set_real("rope.freq_base_swa", sliding.rope->settings.base);
  keys.own.set_count("attention.shared_kv_layers",
                     std::ranges::count_if(model.layers, [](const Layer& layer) {
                       return layer.attention()->shared_layer.has_value();
                     }));
  keys.own.set_count("embedding_length_per_layer_input",
                     std::any_cast<Gemma4Settings>(model.own_settings).layer_embedding);
}

/// llama.cpp needs RoPE's divisors, even if they change nothing.
void write_gemma4_tensors(const Model& model, Conversions& tensors) {
  if (const RopeSettings rope = *rope_in_gguf(model); rope.divisors.empty()) {
    tensors.insert(tensors.begin(),
                   Conversion::of("rope_freqs.weight", std::vector<float>(rope.dimensions / 2, 1)));
  }
}

Names gemma4_names() {
  return gemma_names() |
         Names{{"per_layer_token_embd", "model.embed_tokens_per_layer"},
               {"per_layer_model_proj", "model.per_layer_model_projection"},
               {"per_layer_proj_norm", "model.per_layer_projection_norm"}} |
         in_layers({{"inp_gate", "per_layer_input_gate"},
                    {"proj", "per_layer_projection"},
                    {"post_norm", "post_per_layer_input_norm"},
                    {"layer_output_scale.weight", "layer_scalar"},
                    {"pre_ffw_norm_2", "pre_feedforward_layernorm_2"},
                    {"post_ffw_norm_1", "post_feedforward_layernorm_1"},
                    {"post_ffw_norm_2", "post_feedforward_layernorm_2"},
                    {"ffn_gate_inp.weight", "router.proj.weight"},
                    {"ffn_gate_inp.scale", "router.scale"},
                    {"ffn_gate_exps", "experts.*.gate_proj"},
                    {"ffn_up_exps", "experts.*.up_proj"},
                    {"ffn_gate_up_exps.weight", "experts.gate_up_proj"},
                    {"ffn_down_exps.weight", "experts.down_proj"},
                    {"ffn_down_exps.weight", "experts.*.down_proj.weight"},
                    {"ffn_down_exps.scale", "router.per_expert_scale"}});
}

}  // namespace

Families gemma4_families() {
  const std::string shared = gemma_defaults() + R"("num_hidden_layers": 30, "global_head_dim": 512,
      "per_layer_config": null, "attention_k_eq_v": false, "num_kv_shared_layers": 0,
      "enable_moe_block": false, "use_double_wide_mlp": false,
      "rope_parameters": {"sliding_attention": {"rope_theta": 1e4},
          "full_attention": {"rope_type": "proportional", "rope_theta": 1e6,
              "partial_rotary_factor": 0.25}}, )";
  return {{.model_type = "gemma4_text",
           .wrappers = {"gemma4"},
           .name_in_gguf = "gemma4",
           .defaults = usual_defaults(shared + R"("sliding_window": 512,
               "hidden_size_per_layer_input": 256)"),
           .read_config = read_gemma4_config,
           .read_keys = read_gemma4_keys,
           .logits = gemma4_logits,
           .names = gemma4_names(),
           .write_keys = write_gemma4_keys,
           .write_tensors = write_gemma4_tensors,
           .unknown_to_gguf = unknown_biases},
          {.model_type = "gemma4_unified_text",
           .wrappers = {"gemma4_unified"},
           .name_in_gguf = "gemma4",
           .defaults = usual_defaults(shared + R"("sliding_window": 1024,
               "max_position_embeddings": 262144)"),
           .read_config = read_gemma4_config,
           .logits = gemma4_logits,
           .names = gemma4_names(),
           .write_keys = write_gemma4_keys,
           .write_tensors = write_gemma4_tensors,
           .unknown_to_gguf = unknown_biases}};
}

}  // namespace tenon::models
