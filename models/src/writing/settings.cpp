// A model's settings, as GGUF's keys.
#include <algorithm>
#include <cmath>

#include "error.hpp"
#include "writing/writing.hpp"

namespace tenon::models {
namespace {

void add_rope(const RopeSettings& rope, const std::string& prefix, GgufKeys& keys) {
  keys.set_real(prefix + "freq_base", rope.base);
  keys.set_count(prefix + "dimension_count", rope.dimensions);
  if (rope.type == "linear" || rope.type == "yarn") {
    keys.set(prefix + "scaling.type", rope.type);
    keys.set_real(prefix + "scaling.factor", rope.factor);
  }
  if (rope.type == "yarn") {
    keys.set_count(prefix + "scaling.original_context_length", std::llround(rope.original_context));
    keys.set_real(prefix + "scaling.yarn_beta_fast", rope.beta_fast);
    keys.set_real(prefix + "scaling.yarn_beta_slow", rope.beta_slow);
    if (rope.attention_factor > 0) {
      keys.set_real(prefix + "scaling.yarn_attn_factor", rope.attention_factor);
    }
  }
}

}  // namespace

void add_settings(const Model& model, GgufKeys& keys) {
  const std::string architecture = model.architecture == "mistral" ? "llama" : model.architecture;
  const std::string prefix = architecture + ".";
  keys.set("general.architecture", architecture);
  for (const auto& [key, value] : {std::pair("context_length", model.context_length),
                                   {"embedding_length", model.width},
                                   {"feed_forward_length", model.hidden},
                                   {"block_count", std::ssize(model.layers)},
                                   {"vocab_size", model.vocabulary},
                                   {"attention.head_count", model.heads},
                                   {"attention.head_count_kv", model.key_heads},
                                   {"attention.key_length", model.head_size},
                                   {"attention.value_length", model.head_size}}) {
    keys.set_count(prefix + key, value);
  }
  if (architecture == "gpt2") {
    keys.set_real(prefix + "attention.layer_norm_epsilon", model.epsilon);
    return;
  }
  keys.set_real(prefix + "attention.layer_norm_rms_epsilon", model.epsilon);
  add_rope(model.rope.settings, prefix + "rope.", keys);
  if (model.layers[0].window > 0) {
    keys.set_count(prefix + "attention.sliding_window", model.layers[0].window);
  }
}

void require_same_settings(const Model& model, const std::filesystem::path& file) {
  const Model read = read_gguf_model(file);
  const auto close = [](double a, double b) { return std::abs(a - b) <= 1e-5 * std::abs(a); };
  const auto same_layer = [](const LayerSettings& a, const LayerSettings& b) {
    return a.window == b.window && a.rotates == b.rotates;
  };
  const char* lost = read.activation != model.activation ? "activation"
                     : !std::ranges::equal(read.layers, model.layers, same_layer)
                         ? "pattern of windows and RoPE among the layers"
                     : !std::ranges::equal(read.rope.frequencies, model.rope.frequencies, close) ||
                             !close(read.rope.score_factor, model.rope.score_factor)
                         ? "RoPE scaling"
                         : nullptr;
  if (lost != nullptr) {
    refuse(model.path, "GGUF has no keys for this model's ", lost,
           ", so a file would compute something else");
  }
}

}  // namespace tenon::models
