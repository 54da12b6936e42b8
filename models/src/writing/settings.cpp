// A model's settings, as GGUF's keys.
#include <algorithm>
#include <cmath>

#include "error.hpp"
#include "writing/writing.hpp"

namespace tenon::models {
namespace {

bool close(double a, double b) { return std::abs(a - b) <= 1e-5 * std::abs(a); }

void add_rope(const RopeSettings& rope, const std::string& prefix, GgufKeys& keys) {
  keys.set_real(prefix + "freq_base", rope.base);
  keys.set_count(prefix + "dimension_count", rope.dimensions);
  const bool yarn = rope.scaling == RopeScaling::Yarn;
  if (rope.scaling != RopeScaling::None) {
    keys.set(prefix + "scaling.type", yarn ? "yarn" : "linear");
    keys.set_real(prefix + "scaling.factor", rope.factor);
    keys.set_count(prefix + "scaling.original_context_length", std::llround(rope.original_context));
  }
  // This key multiplies the factor that the scaling has of itself.
  const double own = yarn ? yarn_attention_factor(rope.factor) : 1;
  if (!close(rope.attention_factor, own)) {
    keys.set_real(prefix + "scaling.attn_factor", rope.attention_factor / own);
  }
}

/// Each layer of a convertible family has attention and a dense feed-forward part.
const Attention& attention_of(const Model& model, size_t layer) {
  return *model.layers[layer].attention();
}

/// 0 also for a window that no context reaches.
int64_t window_of(const Model& model, size_t layer) {
  const int64_t window = attention_of(model, layer).window;
  return window < model.context_length ? window : 0;
}

/// The first setting in which a file's model differs from a folder's, or null.
const char* lost_setting(const Model& model, const Model& read) {
  for (size_t layer = 0; layer < model.layers.size(); ++layer) {
    const Attention& ours = attention_of(model, layer);
    const Attention& theirs = attention_of(read, layer);
    if (window_of(model, layer) != theirs.window) {
      return "windows (sliding_window, layer_types)";
    }
    if ((ours.rope == nullptr) != (theirs.rope == nullptr)) {
      return "no_rope_layers";
    }
    if (ours.rope &&
        !(ours.rope->has_frequencies_of(*theirs.rope) &&
          close(ours.rope->settings.attention_factor, theirs.rope->settings.attention_factor))) {
      return "RoPE scaling";
    }
    if (ours.score_factor != theirs.score_factor) {
      return "scale of attention (scale_attn_weights, scale_attn_by_inverse_layer_idx)";
    }
  }
  if (model.activation != read.activation) {
    return "activation (hidden_act, activation_function)";
  }
  return model.family.unknown_to_gguf != nullptr ? model.family.unknown_to_gguf(model) : nullptr;
}

}  // namespace

void add_settings(const Model& model, GgufKeys& keys) {
  const std::string prefix = text(model.family.name_in_gguf, ".");
  keys.set("general.architecture", model.family.name_in_gguf);
  const Attention& attention = attention_of(model, 0);
  for (const auto& [key, value] : {std::pair("context_length", model.context_length),
                                   {"embedding_length", model.width},
                                   {"feed_forward_length", model.layers[0].dense->hidden},
                                   {"block_count", std::ssize(model.layers)},
                                   {"vocab_size", model.vocabulary},
                                   {"attention.head_count", attention.heads},
                                   {"attention.head_count_kv", attention.key_heads},
                                   {"attention.key_length", attention.head_size},
                                   {"attention.value_length", attention.head_size}}) {
    keys.set_count(prefix + key, value);
  }
  keys.set_real(prefix + std::string(model.family.epsilon_key), model.epsilon);
  if (const Rope* rope = model.first_rope()) {
    add_rope(rope->settings_for_gguf(), prefix + "rope.", keys);
  }
  // llama.cpp ignores the window, so the context that it is given ends where a window matters.
  if (const int64_t window = window_of(model, 0); window > 0) {
    keys.set_count(prefix + "attention.sliding_window", window);
    keys.set_count(prefix + "context_length", window);
    keys.set_count("tenon.context_length", model.context_length);
  }
  add_sampling(model.sampling, keys);
  if (!model.suppressed_tokens.empty()) {
    keys.set_list("tokenizer.ggml.suppress_tokens", model.suppressed_tokens);
  }
}

void require_same_settings(const Model& model, const std::filesystem::path& file) {
  if (const char* lost = lost_setting(model, read_gguf_model(file))) {
    refuse(model.path, "GGUF cannot hold this model's ", lost,
           ", so a file would compute something else: run the folder itself");
  }
}

}  // namespace tenon::models
