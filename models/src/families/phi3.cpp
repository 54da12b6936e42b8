// Phi-3 and Phi-4: Llama with merged matrices, and with LongRoPE on a part of each head.
#include <algorithm>
#include <cmath>

#include "families/families.hpp"

namespace tenon::models {
namespace {

RopeSettings read_long_rope(const Config& config, const Config& rope, const Model& model,
                            int64_t dimensions) {
  RopeSettings settings;
  settings.dimensions = dimensions;
  settings.base = (rope.has("rope_theta") ? rope : config).positive("rope_theta");
  settings.original_context = static_cast<double>(config.size("original_max_position_embeddings"));
  const auto factors = [&](const char* key) {
    auto values = rope.get<std::vector<float>>(key);
    if (std::ssize(values) != dimensions / 2) {
      rope.refuse(key, " has ", values.size(), " entries for ", dimensions / 2, " pairs");
    }
    return values;
  };
  settings.divisors = factors("short_factor");
  settings.long_divisors = factors("long_factor");
  const double factor = rope.is_set("factor")
                            ? rope.positive("factor")
                            : static_cast<double>(model.context_length) / settings.original_context;
  if (rope.is_set("attention_factor")) {
    settings.attention_factor = rope.positive("attention_factor");
  } else if (factor > 1) {
    settings.attention_factor =
        std::sqrt(1 + std::log(factor) / std::log(settings.original_context));
  }
  return settings;
}

void read_phi3_config(const Config& config, Model& model) {
  Attention attention = read_usual_settings(config, model);
  const Config rope = rope_config(config);
  const int64_t dimensions = turned_dimensions(config, rope, attention.head_size);
  // The first checkpoints have the other two names for LongRoPE.
  const std::string type = rope_type(rope);
  attention.rope = model.make_rope(type == "longrope" || type == "su" || type == "yarn"
                                       ? read_long_rope(config, rope, model, dimensions)
                                       : read_rope_settings(config, rope, model, dimensions));
  attention.window = config.is_set("sliding_window") ? config.size("sliding_window") : 0;
  const Dense merged{.hidden = config.size("intermediate_size"), .merged = true};
  std::ranges::fill(model.layers, Layer{attention, merged});
  keep_biases(model, {});
}

void read_phi3_keys(const Keys& keys, Model& model) {
  Attention attention = read_heads(keys, model);
  RopeSettings rope = read_rope_settings(keys, model, attention.head_size);
  rope.long_divisors = divisors_in(model, "rope_factors_long.weight");
  if (!rope.long_divisors.empty()) {
    rope.divisors = divisors_in(model, "rope_factors_short.weight");
  }
  attention.rope = model.make_rope(rope);
  attention.window = keys.size_or_zero("attention.sliding_window");
  Dense merged = read_dense(keys);
  merged.merged = true;
  std::ranges::fill(model.layers, Layer{attention, merged});
}

void write_phi3_keys(const Model& model, WrittenKeys& keys) {
  const Attention& attention = *model.layers[0].attention();
  keys.own.set_count("attention.sliding_window", attention.window);
  if (const RopeSettings& rope = attention.rope->settings; !rope.long_divisors.empty()) {
    keys.own.set_count("rope.scaling.original_context_length", std::llround(rope.original_context));
  }
}

void write_phi3_tensors(const Model& model, Conversions& tensors) {
  if (const RopeSettings& rope = model.first_rope()->settings; !rope.long_divisors.empty()) {
    std::erase_if(tensors, [](const Conversion& each) { return each.name.starts_with("rope_"); });
    tensors.insert(tensors.begin(), {Conversion::of("rope_factors_long.weight", rope.long_divisors),
                                     Conversion::of("rope_factors_short.weight", rope.divisors)});
  }
}

const char* unknown_to_phi3(const Model& model) {
  const Attention& attention = *model.layers[0].attention();
  if (attention.heads * attention.head_size != model.width) {
    return "head_dim";
  }
  return attention.rope->long_frequencies.empty() ? unknown_rope_divisors(model) : nullptr;
}

}  // namespace

Families phi3_families() {
  return {{.model_type = "phi3",
           .name_in_gguf = "phi3",
           .defaults = usual_defaults(R"("hidden_size": 3072, "intermediate_size": 8192,
               "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
               "rms_norm_eps": 1e-5)"),
           .read_config = read_phi3_config,
           .read_keys = read_phi3_keys,
           .logits = usual_logits,
           .names = usual_names() |
                    in_layers({{"attn_qkv", "self_attn.qkv_proj"}, {"ffn_up", "mlp.gate_up_proj"}}),
           .write_keys = write_phi3_keys,
           .write_tensors = write_phi3_tensors,
           .unknown_to_gguf = unknown_to_phi3,
           .overrides_tokenizer = true}};
}

}  // namespace tenon::models
