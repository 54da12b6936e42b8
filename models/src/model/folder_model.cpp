// A model's settings from a Hugging Face folder, as transformers reads them.
#include "model/folder_model.hpp"

#include <algorithm>

#include "files/stacks.hpp"
#include "model/towers.hpp"
#include "quantized/methods.hpp"

namespace tenon::models {
namespace {

namespace fs = std::filesystem;

/// Settings that any family may have, and that Tenon does not follow.
void refuse_unsupported(const Config& config, const Json& defaults) {
  if (config.has("is_causal") && !config.get<bool>("is_causal")) {
    config.refuse("is_causal", " is false, and only causal attention is supported");
  }
  for (const char* key : {"per_layer_config", "configuration_files", "transformers_weights"}) {
    // A family that reads such a setting has a default for it.
    if (!config[key].empty() && !defaults.contains(key)) {
      config.refuse(key, " is not supported: save the model again without it");
    }
  }
}

/// Where the two are tied, a checkpoint may hold either. If it holds both, each is used.
void tie_embeddings(const Config& config, Model& model) {
  const bool tied = config.get<bool>("tie_word_embeddings");
  const std::string embedding = model.name_in_files("token_embd.weight", 0);
  const std::string output = model.name_in_files("output.weight", 0);
  if (!tied && model.weights.contains(embedding) && !model.weights.contains(output)) {
    config.refuse("tie_word_embeddings", " is not true, and the tensor ", output, " is missing");
  }
  if (tied && !model.weights.contains(embedding) && model.weights.contains(output)) {
    model.weights[embedding] = model.weights.extract(output).mapped();
  }
}

/// What a model must not say, or must.
void read_token_rules(const Config& generation, Model& model) {
  model.suppressed_tokens = generation.get_or("suppress_tokens", std::vector<int32_t>());
  for (const auto& word : generation.get_or("bad_words_ids", std::vector<std::vector<int32_t>>())) {
    if (word.size() != 1) {
      generation.refuse("bad_words_ids", " is supported only for words of one token");
    }
    // transformers never counts an end token as a bad word.
    const Json& ends = generation["eos_token_id"];
    if (std::ranges::count(ends, Json(word[0])) == 0) {
      model.suppressed_tokens.push_back(word[0]);
    }
  }
  for (const char* key :
       {"begin_suppress_tokens", "forced_bos_token_id", "sequence_bias", "stop_strings"}) {
    if (!generation[key].empty()) {
      generation.refuse(key, " is not supported: remove it to generate without it");
    }
  }
}

/// Joins the tensors of single experts, under the name that has "*" for their numbers.
void stack_experts(Model& model) {
  for (const Name& name : model.family.names) {
    const bool whole = name.in_folder.ends_with(".weight");
    for (int64_t layer = 0;
         layer < std::ssize(model.layers) && name.in_folder.find(".*.") != std::string::npos;
         ++layer) {
      const std::string pattern = with_layer(name.in_folder, layer) + (whole ? "" : ".weight");
      stack_matrices(model.weights, pattern, model.path);
      stack_matrices(model.weights, pattern.substr(pattern.find('.') + 1), model.path);
    }
  }
}

Family family_of(const Config& given) {
  const auto type = given.get<std::string>("model_type");
  const auto text_type = given.inner("text_config").get_or<std::string>("model_type", "");
  std::optional<Family> family = family_in_folder(type, text_type);
  if (!family) {
    refuse_architecture(text_type.empty() ? type : text(type, " with ", text_type), given.file(),
                        true);
  }
  return std::move(*family);
}

}  // namespace

std::string usual_defaults(std::string_view own) {
  return text(R"({"hidden_size": 4096, "num_attention_heads": 32, "num_hidden_layers": 32,
      "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "hidden_act": "silu",
      "rope_theta": 1e4, "attention_bias": false, "mlp_bias": false, "use_sliding_window": false,
      "tie_word_embeddings": false, )",
              own, "}");
}

Attention read_sizes(const Config& config, Model& model) {
  Attention attention;
  model.width = config.size("hidden_size");
  attention.heads = config.size("num_attention_heads");
  attention.key_heads = config.size_or("num_key_value_heads", attention.heads);
  attention.head_size = config.size_or("head_dim", model.width / attention.heads);
  model.context_length = config.size("max_position_embeddings");
  model.set_layer_count(config.size("num_hidden_layers"));
  return attention;
}

Attention read_usual_settings(const Config& config, Model& model) {
  Attention attention = read_sizes(config, model);
  model.epsilon = config.get<double>("rms_norm_eps");
  model.activation = read_activation(config, "hidden_act");
  return attention;
}

Activation read_activation(const Config& config, const char* key) {
  using enum Activation;
  constexpr std::array<std::pair<std::string_view, Activation>, 10> kKnown{
      {{"silu", Silu},
       {"swish", Silu},
       {"relu", Relu},
       {"gelu", Gelu},
       {"gelu_python", Gelu},
       {"gelu_new", GeluTanh},
       {"gelu_fast", GeluTanh},
       {"gelu_accurate", GeluTanh},
       {"gelu_python_tanh", GeluTanh},
       {"gelu_pytorch_tanh", GeluTanh}}};
  const auto name = config.get<std::string>(key);
  for (const auto& [known, activation] : kKnown) {
    if (known == name) {
      return activation;
    }
  }
  config.refuse(key, ": the activation \"", name, "\" is not supported");
}

int64_t read_either_size(const Config& config, const char* first, const char* second) {
  return config.size(config.is_set(first) ? first : second);
}

std::vector<std::string> read_layer_types(const Config& config, const char* key, const Model& model,
                                          const std::vector<std::string_view>& known,
                                          const std::function<std::string_view(size_t)>& usual) {
  auto types = config.get_or(key, std::vector<std::string>());
  while (!config.is_set(key) && types.size() < model.layers.size()) {
    types.emplace_back(usual(types.size()));
  }
  if (types.size() != model.layers.size()) {
    config.refuse(key, " has ", types.size(), " entries for ", model.layers.size(), " layers");
  }
  for (const std::string& type : types) {
    if (std::ranges::count(known, type) == 0) {
      std::string listed;
      for (const std::string_view each : known) {
        listed += text(listed.empty() ? "" : ", ", each);
      }
      config.refuse(key, " has \"", type, "\", which is not supported; these are: ", listed);
    }
  }
  return types;
}

void read_windows(const Config& config, Model& model, const std::function<bool(size_t)>& slide) {
  constexpr std::string_view kFull = "full_attention";
  constexpr std::string_view kSliding = "sliding_attention";
  const auto types =
      read_layer_types(config, "layer_types", model, {kFull, kSliding},
                       [&](size_t layer) { return slide(layer) ? kSliding : kFull; });
  for (size_t layer = 0; layer < types.size(); ++layer) {
    if (types[layer] == kSliding) {
      model.layers[layer].attention()->window = config.size("sliding_window");
    }
  }
}

Router read_sigmoid_router(const Config& config) {
  return {.used = config.size("num_experts_per_tok"),
          .scoring = Scoring::Sigmoid,
          .normalizes = config.get<bool>("norm_topk_prob"),
          .scale = config.positive("routed_scaling_factor"),
          .groups = config.size("n_group"),
          .used_groups = config.size("topk_group")};
}

void skip_prediction_layers(const Config& config, Model& model) {
  const size_t count =
      std::min(config.get_or<size_t>("num_nextn_predict_layers", 1), model.weights.size());
  for (size_t i = 0; i < count; ++i) {
    model.mark_spare(text("model.layers.", model.layers.size() + i, "."));
  }
}

std::vector<std::string_view> attention_biases(bool used) {
  if (!used) {
    return {};
  }
  return {"blk.#.attn_q", "blk.#.attn_k", "blk.#.attn_v", "blk.#.attn_output"};
}

void keep_biases(Model& model, const std::vector<std::string_view>& kept) {
  for (const auto& [name, unused] : model.family.names) {
    if (std::ranges::count(kept, name) > 0 || name.ends_with(".weight") ||
        name.ends_with(".bias")) {
      continue;
    }
    for (int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
      model.weights.erase(model.name_in_files(text(name, ".bias"), layer));
    }
  }
}

Model read_folder_model(const fs::path& folder) {
  const fs::path file = folder / "config.json";
  if (!fs::exists(file)) {
    refuse(folder, "has no config.json: a model is a Hugging Face folder or a .gguf file");
  }
  const Json given = read_json(file);
  Model model;
  model.path = folder;
  model.from_folder = true;
  model.family = family_of(Config(given, file));
  model.architecture = given["model_type"];
  const Json defaults = Json::parse(model.family.defaults);
  Json all = defaults;
  all.update(model.architecture == model.family.model_type ? given : text_settings(given));
  const Config config(std::move(all), file);
  refuse_unsupported(config, defaults);
  model.weights = read_safetensors(folder);
  drop_towers(model.weights);
  if (config.is_set("quantization_config")) {
    read_quantized(config.inner("quantization_config"), model.family.transposed_in_folders, folder,
                   model.weights);
  }
  unwrap_text_model(model.weights);
  model.family.read_config(config, model);
  stack_experts(model);
  tie_embeddings(config, model);
  const fs::path beside = folder / "generation_config.json";
  const Config generation = fs::exists(beside) ? Config(read_json(beside), beside) : config;
  read_token_rules(generation, model);
  model.sampling = read_sampling(generation);
  return model;
}

}  // namespace tenon::models
