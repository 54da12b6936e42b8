// A model's settings, from GGUF's keys.
#include <cstring>

#include "error.hpp"
#include "families/model.hpp"
#include "files/gguf.hpp"

namespace tenon::models {
namespace {

struct Keys {
  const Gguf& gguf;
  std::string prefix;

  std::optional<double> number(const std::string& key) const { return gguf.number(prefix + key); }
  int64_t size(const std::string& key, std::optional<double> otherwise = {}) const {
    return checked_size(number(key) ? number(key) : otherwise, prefix + key, gguf.name());
  }
};

Rope read_rope(const Keys& keys, const Model& model) {
  RopeSettings settings;
  settings.base = keys.number("rope.freq_base").value_or(settings.base);
  settings.dimensions = keys.size("rope.dimension_count", model.head_size);
  settings.factor =
      keys.number("rope.scaling.factor").value_or(keys.number("rope.scale_linear").value_or(1));
  settings.factor = settings.factor == 0 ? 1 : settings.factor;
  settings.type = keys.gguf.string(keys.prefix + "rope.scaling.type").value_or("linear");
  settings.original_context =
      keys.number("rope.scaling.original_context_length").value_or(model.context_length);
  settings.beta_fast = keys.number("rope.scaling.yarn_beta_fast").value_or(settings.beta_fast);
  settings.beta_slow = keys.number("rope.scaling.yarn_beta_slow").value_or(settings.beta_slow);
  settings.attention_factor = keys.number("rope.scaling.yarn_attn_factor").value_or(0);
  for (const auto& [key, neutral] :
       {std::pair("attn_factor", 1.0), {"yarn_log_multiplier", 0.0}, {"yarn_ext_factor", 1.0}}) {
    if (keys.number(text("rope.scaling.", key)).value_or(neutral) != neutral) {
      refuse(model.path, "the RoPE setting ", key, " is not supported");
    }
  }
  if (settings.dimensions > model.head_size ||
      (settings.type == "yarn" && settings.dimensions != model.head_size)) {
    refuse(model.path, "RoPE over ", settings.dimensions, " of a head's ", model.head_size,
           " values is not supported");
  }
  if (const auto factors = model.weights.find("rope_freqs.weight");
      factors != model.weights.end()) {
    if (factors->second.type_name != "F32") {
      refuse(model.path, "the tensor rope_freqs.weight must be F32");
    }
    settings.divisors.resize(factors->second.bytes.size() / sizeof(float));
    factors->second.bytes.copy(reinterpret_cast<char*>(settings.divisors.data()),
                               factors->second.bytes.size());
  }
  Rope rope = Rope::from(settings, model.path);
  // Converters reorder the rows of Q and K for these, so that each pair lies side by side.
  rope.interleaved = model.architecture == "llama" || model.architecture == "smollm3";
  return rope;
}

}  // namespace

Model read_gguf_model(const std::filesystem::path& path) {
  const Gguf gguf(path);
  Model model;
  model.path = gguf.name();
  model.set_architecture(std::string(gguf.string("general.architecture").value_or("")), model.path);
  model.weights = gguf.weights();
  const Keys keys{gguf, model.architecture + "."};
  if (keys.number("expert_count").value_or(0) > 1) {
    refuse(model.path, "a mixture of experts is not supported");
  }
  model.width = keys.size("embedding_length");
  model.hidden = keys.size("feed_forward_length");
  model.heads = keys.size("attention.head_count");
  model.key_heads = keys.size("attention.head_count_kv", model.heads);
  model.head_size = keys.size("attention.key_length", model.width / model.heads);
  model.context_length = keys.size("context_length");
  model.layers.resize(std::min<size_t>(keys.size("block_count"), model.weights.size()));
  if (model.architecture == "gpt2") {
    model.epsilon = keys.number("attention.layer_norm_epsilon").value_or(model.epsilon);
    model.activation = Activation::GeluTanh;
    return model;
  }
  model.epsilon = keys.number("attention.layer_norm_rms_epsilon").value_or(model.epsilon);
  model.rope = read_rope(keys, model);
  const bool slides =
      model.architecture == "llama" && keys.number("attention.sliding_window").value_or(0) != 0;
  const int64_t window = slides ? keys.size("attention.sliding_window") : 0;
  for (size_t layer = 0; layer < model.layers.size(); ++layer) {
    model.layers[layer] = {window, model.architecture != "smollm3" || layer % 4 != 3};
  }
  return model;
}

}  // namespace tenon::models
