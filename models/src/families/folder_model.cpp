// A model's settings from a Hugging Face folder, as transformers reads them.
#include "families/folder_model.hpp"

#include <algorithm>

#include "quantized/methods.hpp"

namespace tenon::models {
namespace {

namespace fs = std::filesystem;

void read_yarn(const Config& rope, const Model& model, RopeSettings& settings) {
  // Only an explicit null stands for the ratio of the two contexts.
  settings.factor = rope.has("factor") && !rope.is_set("factor")
                        ? static_cast<double>(model.context_length) / settings.original_context
                        : rope.positive("factor");
  const auto nonzero_or = [&](const char* key, double otherwise) {
    return rope.get_or(key, 0.0) != 0 ? rope.positive(key) : otherwise;
  };
  settings.beta_fast = nonzero_or("beta_fast", settings.beta_fast);
  settings.beta_slow = nonzero_or("beta_slow", settings.beta_slow);
  settings.truncate = rope.get_or("truncate", !rope.has("truncate"));
  const double mscale = nonzero_or("mscale", 0);
  const double mscale_all_dim = nonzero_or("mscale_all_dim", 0);
  if (rope.is_set("attention_factor")) {
    settings.attention_factor = rope.positive("attention_factor");
  } else if (mscale != 0 && mscale_all_dim != 0) {
    settings.attention_factor = yarn_attention_factor(settings.factor, mscale) /
                                yarn_attention_factor(settings.factor, mscale_all_dim);
  } else {
    settings.attention_factor = yarn_attention_factor(settings.factor);
  }
}

void read_scaling(const Config& config, const Config& rope, const Model& model,
                  RopeSettings& settings) {
  const char* key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.has(key) ? rope.get<std::string>(key) : "default";
  if (type == "default") {
    return;
  }
  constexpr const char* kShare = "partial_rotary_factor";
  if (const Config& holder = rope.has(kShare) ? rope : config; holder.get_or(kShare, 1.0) != 1) {
    holder.refuse(kShare, " must be 1: this architecture turns whole heads");
  }
  // It scales only past max_position_embeddings, where the context ends.
  if (type == "dynamic") {
    return;
  }
  constexpr const char* kOriginal = "original_max_position_embeddings";
  const Config& holder = config.has(kOriginal) ? config : rope;
  const bool given = type == "linear" ? holder.is_set(kOriginal) : holder.has(kOriginal);
  settings.original_context =
      static_cast<double>(given ? holder.size(kOriginal) : model.context_length);
  if (type == "yarn") {
    settings.scaling = RopeScaling::Yarn;
    read_yarn(rope, model, settings);
  } else if (type == "linear") {
    settings.scaling = RopeScaling::Linear;
    settings.factor = rope.positive("factor");
  } else if (type == "llama3") {
    settings.scaling = RopeScaling::Llama3;
    settings.factor = rope.positive("factor");
    settings.low_frequency_factor = rope.positive("low_freq_factor");
    settings.high_frequency_factor = rope.positive("high_freq_factor");
  } else {
    rope.refuse(key, ": the RoPE scaling \"", type,
                "\" is not supported; these are: dynamic, linear, llama3, yarn");
  }
}

/// Settings that any family may have, and that Tenon does not follow.
void refuse_unsupported(const Config& config) {
  if (config.has("is_causal") && !config.get<bool>("is_causal")) {
    config.refuse("is_causal", " is false, and only causal attention is supported");
  }
  for (const char* key : {"per_layer_config", "configuration_files", "transformers_weights"}) {
    if (!config[key].empty()) {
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

}  // namespace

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

void read_rope(const Config& config, Model& model) {
  // The older key replaces the newer one whole, with any rope_theta in it.
  const char* key = config["rope_scaling"].empty() ? "rope_parameters" : "rope_scaling";
  const Config rope = config.inner(key);
  if (std::ranges::any_of(config[key], &Json::is_object)) {
    config.refuse(key, " must be one object of settings, for all layers");
  }
  RopeSettings settings;
  settings.dimensions = model.head_size;
  settings.base = (rope.has("rope_theta") ? rope : config).positive("rope_theta");
  read_scaling(config, rope, model, settings);
  model.rope = Rope::from(settings, config.file());
  model.context_length = std::max(model.context_length, settings.scaled_context());
}

void keep_biases(Model& model, const std::vector<std::string_view>& kept) {
  for (const auto& [name, unused] : model.family.names) {
    if (std::ranges::count(kept, name) > 0) {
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
  model.set_architecture(Config(given, file).get<std::string>("model_type"), file);
  Json all = Json::parse(model.family.defaults);
  all.update(given);
  const Config config(std::move(all), file);
  refuse_unsupported(config);
  model.weights = read_safetensors(folder);
  if (config.is_set("quantization_config")) {
    read_quantized(config.inner("quantization_config"), model.family.transposed_in_folders, folder,
                   model.weights);
  }
  model.family.read_config(config, model);
  tie_embeddings(config, model);
  const fs::path beside = folder / "generation_config.json";
  const Config generation = fs::exists(beside) ? Config(read_json(beside), beside) : config;
  read_token_rules(generation, model);
  model.sampling = read_sampling(generation);
  return model;
}

}  // namespace tenon::models
