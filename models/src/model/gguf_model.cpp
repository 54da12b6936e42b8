// A model's settings from GGUF's keys, as llama.cpp reads them.
#include "model/gguf_model.hpp"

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

/// What any family may have, and Tenon does not follow.
void refuse_unsupported(const Keys& keys, const Model& model) {
  keys.require("attention.causal", 1, "only causal attention is supported");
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

int64_t Keys::size_or_zero(const std::string& key) const {
  return number(key).value_or(0) != 0 ? size(key) : 0;
}

std::vector<int64_t> Keys::per_layer(const std::string& key, const Model& model) const {
  const std::vector<double> given = gguf.numbers(prefix_ + key);
  if (given.size() > 1 && given.size() < model.layers.size()) {
    refuse(key, " has ", given.size(), " entries for ", model.layers.size(), " layers");
  }
  std::vector<int64_t> values(given.empty() ? 0 : model.layers.size());
  for (size_t layer = 0; layer < values.size(); ++layer) {
    const double value = given[given.size() == 1 ? 0 : layer];
    values[layer] = value != 0 ? checked_size(value, prefix_ + key, gguf.name()) : 0;
  }
  return values;
}

std::vector<int64_t> Keys::sizes(const std::string& key, const Model& model) const {
  std::vector<int64_t> values = per_layer(key, model);
  if (values.size() != model.layers.size() || std::ranges::count(values, 0) > 0) {
    refuse(key, " is missing, or is 0 for a layer");
  }
  return values;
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

std::vector<float> divisors_in(const Model& model, std::string_view name) {
  const Weight* stored = model.find(name, 0);
  if (stored == nullptr) {
    return {};
  }
  if (stored->type_name != "F32") {
    refuse(model.path, "the tensor ", name, " must be F32");
  }
  std::vector<float> divisors(stored->bytes.size() / sizeof(float));
  stored->bytes.copy(reinterpret_cast<char*>(divisors.data()), stored->bytes.size());
  return divisors;
}

void read_yarn_ramp(const Keys& keys, RopeSettings& settings) {
  settings.beta_fast = keys.positive("rope.scaling.yarn_beta_fast", settings.beta_fast);
  settings.beta_slow = keys.positive("rope.scaling.yarn_beta_slow", settings.beta_slow);
  if (const std::optional<double> truncate = keys.number("rope.scaling.yarn_truncate")) {
    settings.truncate = *truncate != 0;
  }
}

RopeSettings read_rope_settings(const Keys& keys, const Model& model, int64_t head_size) {
  RopeSettings settings;
  settings.scaling = scaling_of(keys);
  settings.dimensions = keys.size("rope.dimension_count", head_size);
  if (settings.dimensions > head_size) {
    keys.refuse("rope.dimension_count", " is more than a head's ", head_size, " values");
  }
  settings.interleaved = model.family.interleaved_in_gguf;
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
      read_yarn_ramp(keys, settings);
      settings.attention_factor =
          keys.positive("rope.scaling.yarn_attn_factor", settings.attention_factor);
    }
  }
  settings.attention_factor *= keys.positive("rope.scaling.attn_factor", 1);
  settings.divisors = divisors_in(model, "rope_freqs.weight");
  return settings;
}

RopeSettings read_whole_rope(const Keys& keys, const Model& model, int64_t head_size) {
  keys.require("rope.dimension_count", head_size, "this architecture turns whole heads");
  return read_rope_settings(keys, model, head_size);
}

Attention read_heads(const Keys& keys, const Model& model, int64_t key_heads) {
  Attention attention;
  attention.heads = keys.size("attention.head_count");
  attention.key_heads =
      key_heads != 0 ? key_heads : keys.size("attention.head_count_kv", attention.heads);
  attention.head_size = keys.size("attention.key_length", model.width / attention.heads);
  keys.require("attention.value_length", attention.head_size,
               "keys and values have one length here");
  return attention;
}

Dense read_dense(const Keys& keys) {
  keys.require("expert_count", 0, "this architecture has no experts");
  return {keys.size("feed_forward_length")};
}

Experts read_experts(const Keys& keys) {
  const char* own = "expert_feed_forward_length";
  return {.count = keys.size("expert_count"),
          .each = {keys.size(keys.size_or_zero(own) != 0 ? own : "feed_forward_length")},
          .router = {.used = keys.size("expert_used_count")}};
}

Layer with_feed_forward(const Keys& keys, Mixer mixer) {
  return keys.size_or_zero("expert_count") > 0
             ? Layer{.mixer = std::move(mixer), .experts = read_experts(keys)}
             : Layer{std::move(mixer), read_dense(keys)};
}

void read_router(const Keys& keys, Router& router) {
  router.normalizes = keys.number("expert_weights_norm").value_or(0) != 0;
  if (keys.number("expert_weights_scale").value_or(0) != 0) {
    router.scale = keys.positive("expert_weights_scale", 1);
  }
  if (keys.size_or_zero("expert_group_count") > 1) {
    router.groups = keys.size("expert_group_count");
    router.used_groups = keys.size("expert_group_used_count");
  }
}

void skip_prediction_layers(const Keys& keys, Model& model) {
  const int64_t count = keys.size_or_zero("nextn_predict_layers");
  if (count > 0 && count >= std::ssize(model.layers)) {
    keys.refuse("nextn_predict_layers", " is ", count, ", which leaves no other layer");
  }
  for (int64_t i = 0; i < count; ++i) {
    model.layers.pop_back();
    model.mark_spare(text("blk.", model.layers.size(), "."));
  }
}

std::vector<int64_t> sliding_layers(const Keys& keys, const Model& model, int64_t period) {
  const std::string key = "attention.sliding_window_pattern";
  std::vector<int64_t> slides = keys.per_layer(key, model);
  if (keys.is_list(key)) {
    return slides;
  }
  period = slides.empty() ? period : slides[0];
  slides.resize(model.layers.size());
  for (int64_t layer = 0; layer < std::ssize(slides); ++layer) {
    slides[layer] = period == 0 || (layer + 1) % period != 0 ? 1 : 0;
  }
  return slides;
}

Model read_gguf_model(const std::filesystem::path& path) {
  const Gguf gguf(path);
  Model model;
  model.path = gguf.name();
  model.architecture = gguf.string("general.architecture").value_or("");
  std::optional<Family> family = family_in_gguf(model.architecture);
  if (!family) {
    refuse_architecture(model.architecture, model.path, false);
  }
  model.family = std::move(*family);
  model.weights = gguf.weights();
  const Keys keys(gguf, model.architecture);
  refuse_unsupported(keys, model);
  model.width = keys.size("embedding_length");
  model.context_length = keys.size("context_length");
  model.set_layer_count(keys.size("block_count"));
  const size_t block_count = model.layers.size();
  if (!model.family.epsilon_key.empty()) {
    model.epsilon = keys.required(std::string(model.family.epsilon_key));
  }
  model.family.read_keys(keys, model);
  if (model.layers.size() == block_count) {
    keys.require("nextn_predict_layers", 0,
                 "this architecture has no layers that predict further tokens");
  }
  model.sampling = read_sampling(gguf);
  for (const double token : gguf.numbers("tokenizer.ggml.suppress_tokens")) {
    if (token >= 0 && token <= INT32_MAX) {
      model.suppressed_tokens.push_back(static_cast<int32_t>(token));
    }
  }
  return model;
}

}  // namespace tenon::models
