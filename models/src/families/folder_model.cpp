// A model's settings, from Hugging Face's config.json.
#include <cmath>

#include "families/model.hpp"
#include "files/json.hpp"

namespace tenon::models {
namespace {

struct Config {
  Json json;
  std::string file;

  /// From the first of `keys` that is set.
  int64_t size(std::initializer_list<const char*> keys,
               std::optional<double> otherwise = {}) const {
    for (const char* key : keys) {
      if (const Json& value = member(json, key); !value.is_null()) {
        if (!value.is_number()) {
          refuse(file, key, " must be a number, and is ", value.dump());
        }
        return checked_size(value.get<double>(), key, file);
      }
    }
    return checked_size(otherwise, *keys.begin(), file);
  }
};

Activation read_activation(const Config& config, const char* key, const std::string& otherwise) {
  const std::string name = member_or(config.json, key, otherwise);
  if (name == "silu" || name == "swish") {
    return Activation::Silu;
  }
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") {
    return Activation::GeluTanh;
  }
  if (name != "gelu") {
    refuse(config.file, "the activation \"", name, "\" is not supported");
  }
  return Activation::Gelu;
}

/// Older files have `rope_theta` and `rope_scaling`, newer ones only `rope_parameters`.
Rope read_rope(const Config& config, const Model& model) {
  Json all = Json::object();
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    const Json& part = member(config.json, key);
    if (!part.is_null() && (!part.is_object() || std::ranges::any_of(part, &Json::is_object))) {
      refuse(config.file, key, " must be one object of settings, for all layers");
    }
    all.update(part.is_null() ? Json::object() : part);
  }
  RopeSettings settings;
  const auto read = [&](const char* key, double& value) {
    value = member_or(all, key, member_or(config.json, key, value));
  };
  settings.type = member_or(all, "rope_type", member_or(all, "type", settings.type));
  settings.dimensions = model.head_size;
  settings.base = model.architecture == "smollm3" ? 2e6 : settings.base;
  settings.original_context = static_cast<double>(model.context_length);
  read("rope_theta", settings.base);
  read("original_max_position_embeddings", settings.original_context);
  settings.factor = settings.type == "yarn"
                        ? static_cast<double>(model.context_length) / settings.original_context
                        : 0;
  read("factor", settings.factor);
  read("low_freq_factor", settings.low_frequency_factor);
  read("high_freq_factor", settings.high_frequency_factor);
  read("beta_fast", settings.beta_fast);
  read("beta_slow", settings.beta_slow);
  read("attention_factor", settings.attention_factor);
  settings.truncate = member_or(all, "truncate", true);
  double share = 1;
  read("partial_rotary_factor", share);
  if (share != 1 || member_or(all, "mscale_all_dim", 0.0) != 0) {
    refuse(config.file,
           "the RoPE settings partial_rotary_factor and mscale_all_dim are not supported");
  }
  return Rope::from(settings, config.file);
}

void read_layers(const Config& config, Model& model) {
  const Json& json = config.json;
  const bool mistral = model.architecture == "mistral";
  const bool slides =
      member_or(json, "use_sliding_window", mistral) &&
      (json.contains("sliding_window") ? !json.at("sliding_window").is_null() : mistral);
  const auto kinds = member_or(json, "layer_types", std::vector<std::string>());
  const auto rotating = member_or(json, "no_rope_layers", std::vector<int>());
  const int64_t first_sliding = mistral ? 0 : member_or(json, "max_window_layers", 28);
  for (int64_t i = 0; i < std::ssize(model.layers); ++i) {
    if (slides && (i < std::ssize(kinds) ? kinds[i] == "sliding_attention" : i >= first_sliding)) {
      model.layers[i].window = config.size({"sliding_window"}, 4096);
    }
    if (model.architecture == "smollm3") {
      // Despite its name, the list has a 1 for each layer that uses RoPE.
      model.layers[i].rotates = i < std::ssize(rotating)
                                    ? rotating[i] != 0
                                    : (i + 1) % config.size({"no_rope_layer_interval"}, 4) != 0;
    }
  }
}

void read_settings(const Config& config, Model& model) {
  const Json& json = config.json;
  model.width = config.size({"hidden_size", "n_embd"});
  model.hidden = config.size({model.architecture == "gpt2" ? "n_inner" : "intermediate_size"},
                             4 * model.width);
  model.heads = config.size({"num_attention_heads", "n_head"});
  model.key_heads = config.size({"num_key_value_heads"}, model.heads);
  model.head_size =
      config.size({"head_dim"}, model.architecture == "qwen3" ? 128 : model.width / model.heads);
  model.context_length = config.size({"max_position_embeddings", "n_positions"});
  model.layers.resize(
      std::min<size_t>(config.size({"num_hidden_layers", "n_layer"}), model.weights.size()));
  model.tied = member_or(json, "tie_word_embeddings", true);
  if (model.architecture == "gpt2") {
    if (!member_or(json, "scale_attn_weights", true) ||
        member_or(json, "scale_attn_by_inverse_layer_idx", false)) {
      refuse(config.file, "only the usual scaling of attention is supported");
    }
    model.key_heads = model.heads;
    model.epsilon = member_or(json, "layer_norm_epsilon", 1e-5);
    model.activation = read_activation(config, "activation_function", "gelu_new");
    return;
  }
  model.epsilon = member_or(json, "rms_norm_eps", 1e-6);
  model.activation = read_activation(config, "hidden_act", "silu");
  model.rope = read_rope(config, model);
  read_layers(config, model);
}

}  // namespace

Model read_folder_model(const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / "config.json";
  if (!std::filesystem::exists(file)) {
    refuse(folder, "has no config.json: a model is a Hugging Face folder or a .gguf file");
  }
  const Config config{read_json(file), file};
  return reading(config.file, [&] {
    Model model;
    model.path = folder;
    model.from_folder = true;
    if (member(config.json, "model_type").is_null()) {
      refuse(config.file, "model_type is missing");
    }
    model.set_architecture(member_or<std::string>(config.json, "model_type", ""), config.file);
    if (!member(config.json, "quantization_config").is_null()) {
      refuse(config.file, "quantized safetensors are not supported: use a GGUF file of the model");
    }
    model.weights = read_safetensors(folder);
    read_settings(config, model);
    return model;
  });
}

}  // namespace tenon::models
