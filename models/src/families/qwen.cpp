// Qwen 2, which adds biases to Llama; Qwen 3, which adds norms on heads; and Qwen 3 with experts.
#include <algorithm>
#include <utility>

#include "families/llama.hpp"

namespace tenon::models {
namespace {

void normalize_heads(Model& model) {
  for (Layer& layer : model.layers) {
    layer.attention()->normalizes_heads = true;
  }
}

void read_qwen_windows(const Config& config, Model& model) {
  const bool used = config.get<bool>("use_sliding_window");
  read_windows(config, model, [&](size_t layer) {
    return used && config.is_set("sliding_window") &&
           std::cmp_greater_equal(layer, config.get<int64_t>("max_window_layers"));
  });
  const auto slides = [](const Layer& layer) { return layer.attention()->window > 0; };
  if (!used && std::ranges::any_of(model.layers, slides)) {
    config.refuse("layer_types", " has sliding_attention, and use_sliding_window is false");
  }
}

void read_qwen2_config(const Config& config, Model& model) {
  read_llama_layers(config, model);
  keep_biases(model, {"blk.#.attn_q", "blk.#.attn_k", "blk.#.attn_v"});
  read_qwen_windows(config, model);
}

const char* unknown_to_qwen2(const Model& model) {
  const Attention& attention = *model.layers[0].attention();
  return attention.heads * attention.head_size != model.width ? "head_dim"
                                                              : unknown_beyond_llama(model);
}

void read_qwen3_layers(const Config& config, Model& model) {
  read_llama_layers(config, model);
  normalize_heads(model);
  keep_biases(model, attention_biases(config.get<bool>("attention_bias")));
}

void read_qwen3_config(const Config& config, Model& model) {
  read_qwen3_layers(config, model);
  read_qwen_windows(config, model);
}

void read_qwen3_keys(const Keys& keys, Model& model) {
  read_llama_layers(keys, model);
  normalize_heads(model);
}

void read_qwen3_moe_config(const Config& config, Model& model) {
  read_qwen3_layers(config, model);
  const Experts experts{.count = read_either_size(config, "num_local_experts", "num_experts"),
                        .each = {config.size("moe_intermediate_size")},
                        .router = {.used = config.size("num_experts_per_tok"),
                                   .normalizes = config.get<bool>("norm_topk_prob")}};
  const auto dense_layers = config.get_or("mlp_only_layers", std::vector<int64_t>());
  const int64_t step = config.size("decoder_sparse_step");
  const bool slides = config.get<bool>("use_sliding_window") && config.is_set("sliding_window");
  for (int64_t number = 0; number < std::ssize(model.layers); ++number) {
    Layer& layer = model.layers[number];
    layer.attention()->window = slides ? config.size("sliding_window") : 0;
    if ((number + 1) % step == 0 && std::ranges::count(dense_layers, number) == 0) {
      layer = {.mixer = layer.mixer, .experts = experts};
    }
  }
}

void read_qwen3_moe_keys(const Keys& keys, Model& model) {
  Attention attention = read_heads(keys, model);
  attention.rope = model.make_rope(read_whole_rope(keys, model, attention.head_size));
  attention.normalizes_heads = true;
  std::ranges::fill(model.layers, Layer{.mixer = attention, .experts = read_experts(keys)});
}

}  // namespace

Families qwen_families() {
  const std::string shared = R"("intermediate_size": 22016, "num_key_value_heads": 32,
      "sliding_window": 4096, "max_window_layers": 28)";
  return {{.model_type = "qwen2",
           .name_in_gguf = "qwen2",
           .defaults = usual_defaults(shared),
           .read_config = read_qwen2_config,
           .read_keys = read_llama_layers,
           .logits = usual_logits,
           .names = usual_names(),
           .unknown_to_gguf = unknown_to_qwen2,
           .tokenizer_class = "Qwen2Tokenizer",
           .overrides_tokenizer = true},
          {.model_type = "qwen3",
           .name_in_gguf = "qwen3",
           .defaults = usual_defaults(shared + R"(, "head_dim": 128)"),
           .read_config = read_qwen3_config,
           .read_keys = read_qwen3_keys,
           .logits = usual_logits,
           .names = usual_names(),
           .unknown_to_gguf = unknown_beyond_llama,
           .tokenizer_class = "Qwen2Tokenizer"},
          {.model_type = "qwen3_moe",
           .name_in_gguf = "qwen3moe",
           .defaults = usual_defaults(R"("hidden_size": 2048, "intermediate_size": 6144,
               "num_hidden_layers": 24, "num_key_value_heads": 4, "sliding_window": 4096,
               "decoder_sparse_step": 1, "moe_intermediate_size": 768, "num_experts": 128,
               "num_experts_per_tok": 8, "norm_topk_prob": false)"),
           .read_config = read_qwen3_moe_config,
           .read_keys = read_qwen3_moe_keys,
           .logits = usual_logits,
           .names = usual_names() | usual_expert_names(),
           .unknown_to_gguf = unknown_beyond_llama,
           .tokenizer_class = "Qwen2Tokenizer"}};
}

}  // namespace tenon::models
