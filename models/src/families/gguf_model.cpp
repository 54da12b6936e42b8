// A model's settings from GGUF's keys, as llama.cpp reads them.
#include "families/gguf_model.hpp"

#include <algorithm>
#include <cmath>

#include "files/limits.hpp"

namespace tenon::models {
namespace {

RopeScaling scaling_of(const Keys& keys) {
  const std::string_view type = keys.string("rope.scaling.type").value_or("linear");
  if (type == "none") {
    return RopeScaling::None;
  }
  if (type != "linear" && type != "yarn") {
    keys.refuse("rope.scaling.type", ": the RoPE scaling \"", type,
                "\" is not supported; these are: linear, yarn");
  }
  return type == "yarn" ? RopeScaling::Yarn : RopeScaling::Linear;
}

std::vector<float> divisors_of(const Model& model) {
  const Weight* stored = model.find("rope_freqs.weight", 0);
  if (stored == nullptr) {
    return {};
  }
  if (stored->type_name != "F32") {
    refuse(model.path, "the tensor rope_freqs.weight must be F32");
  }
  std::vector<float> divisors(stored->bytes.size() / sizeof(float));
  stored->bytes.copy(reinterpret_cast<char*>(divisors.data()), stored->bytes.size());
  return divisors;
}

/// What any family may have, and Tenon does not follow.
void refuse_unsupported(const Keys& keys, const Model& model) {
  keys.require("expert_count", 0, "a mixture of experts is not supported");
  keys.require("attention.causal", 1, "only causal attention is supported");
  keys.require("nextn_predict_layers", 0, "layers that predict further tokens are not supported");
  if (keys.gguf.has("prism.hadamard.version")) {
    refuse(model.path, "prism.hadamard.version: rotated weights are not supported");
  }
}

}  // namespace

double Keys::required(const std::string& key) const {
  const std::optional<double> value = number(key);
  if (!value) {
    refuse(key, " is missing");
  }
  return *value;
}

double Keys::positive(const std::string& key, double otherwise) const {
  const double value = number(key).value_or(otherwise);
  if (!(value > 0) || std::isinf(value)) {
    refuse(key, " cannot be ", value);
  }
  return value;
}

int64_t Keys::size(const std::string& key, std::optional<double> otherwise) const {
  return checked_size(number(key) ? number(key) : otherwise, prefix_ + key, gguf.name());
}

void Keys::require(const std::string& key, int64_t value, std::string_view reason) const {
  if (const std::optional<double> given = number(key);
      given && *given != static_cast<double>(value)) {
    refuse(key, " is ", *given, ", and must be ", value, ": ", reason);
  }
}

bool written_by_release_1_0(const Gguf& gguf) {
  const std::string prefix = text(gguf.string("general.architecture").value_or(""), ".");
  const auto has = [&](const std::string& key) { return gguf.has(key); };
  const std::array<std::string, 6> always{
      "general.file_type",
      "general.quantization_version",
      prefix + "vocab_size",
      prefix + "attention.key_length",
      prefix + "attention.value_length",
      prefix + "rope.dimension_count",
  };
  const std::array<std::string, 3> never{"general.name", "general.type", "tenon.version"};
  return std::ranges::all_of(always, has) && std::ranges::none_of(never, has);
}

void read_rope(const Keys& keys, Model& model) {
  keys.require("rope.dimension_count", model.head_size, "this architecture turns whole heads");
  RopeSettings settings;
  settings.scaling = scaling_of(keys);
  settings.dimensions = model.head_size;
  settings.base = keys.positive("rope.freq_base", settings.base);
  const auto nonzero_or = [&](const std::string& key, double otherwise) {
    return keys.number(key).value_or(0) != 0 ? keys.positive(key, 0) : otherwise;
  };
  settings.factor = nonzero_or(
      keys.number("rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear", 1);
  settings.original_context =
      nonzero_or("rope.scaling.original_context_length", static_cast<double>(model.context_length));
  if (settings.scaling == RopeScaling::Yarn) {
    settings.attention_factor = yarn_attention_factor(settings.factor);
    if (written_by_release_1_0(keys.gguf) && keys.number("rope.scaling.yarn_beta_fast")) {
      settings.beta_fast = keys.positive("rope.scaling.yarn_beta_fast", settings.beta_fast);
      settings.beta_slow = keys.positive("rope.scaling.yarn_beta_slow", settings.beta_slow);
      settings.attention_factor =
          keys.positive("rope.scaling.yarn_attn_factor", settings.attention_factor);
    }
  }
  settings.attention_factor *= keys.positive("rope.scaling.attn_factor", 1);
  settings.divisors = divisors_of(model);
  model.rope = Rope::from(settings, model.path);
  model.rope.interleaved = model.family.interleaved_in_gguf;
  model.context_length = std::max(model.context_length, settings.scaled_context());
}

void read_window(const Keys& keys, Model& model) {
  if (const Keys own(keys.gguf, "tenon"); own.number("context_length")) {
    model.context_length = own.size("context_length");
  }
  if (keys.number("attention.sliding_window").value_or(0) != 0) {
    for (LayerSettings& layer : model.layers) {
      layer.window = keys.size("attention.sliding_window");
    }
  }
}

Model read_gguf_model(const std::filesystem::path& path) {
  const Gguf gguf(path);
  Model model;
  model.path = gguf.name();
  model.set_architecture(std::string(gguf.string("general.architecture").value_or("")), model.path);
  model.weights = gguf.weights();
  const Keys keys(gguf, model.architecture);
  refuse_unsupported(keys, model);
  model.width = keys.size("embedding_length");
  model.hidden = keys.size("feed_forward_length");
  model.heads = keys.size("attention.head_count");
  model.key_heads = keys.size("attention.head_count_kv", model.heads);
  model.head_size = keys.size("attention.key_length", model.width / model.heads);
  keys.require("attention.value_length", model.head_size, "keys and values have one length here");
  model.context_length = keys.size("context_length");
  model.set_layer_count(keys.size("block_count"));
  model.epsilon = keys.required(std::string(model.family.epsilon_key));
  model.family.read_keys(keys, model);
  model.sampling = read_sampling(gguf);
  for (const double token : gguf.numbers("tokenizer.ggml.suppress_tokens")) {
    if (token >= 0 && token <= INT32_MAX) {
      model.suppressed_tokens.push_back(static_cast<int32_t>(token));
    }
  }
  return model;
}

}  // namespace tenon::models
