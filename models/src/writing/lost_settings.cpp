// Compares a folder's model with the one that its GGUF file is read back as. Each function names
// the first setting in which they differ, or gives null.
#include <algorithm>

#include "error.hpp"
#include "writing/writing.hpp"

namespace tenon::models {
namespace {

bool turn_alike(const Rope& ours, const Rope& theirs) {
  return ours.has_frequencies_of(theirs) &&
         std::ranges::equal(ours.long_frequencies, theirs.long_frequencies, nearly_equal) &&
         nearly_equal(ours.settings.attention_factor, theirs.settings.attention_factor);
}

const char* lost_in(const Attention& ours, const Attention& theirs, int64_t context_length) {
  const auto window_of = [&](const Attention& each) {
    return each.window < context_length ? each.window : 0;
  };
  if (window_of(ours) != window_of(theirs)) {
    return "windows (sliding_window, layer_types)";
  }
  if ((ours.rope == nullptr) != (theirs.rope == nullptr)) {
    return "no_rope_layers";
  }
  if (ours.rope && !turn_alike(*ours.rope, *theirs.rope)) {
    return "RoPE scaling";
  }
  if (ours.key_heads != theirs.key_heads || ours.head_size != theirs.head_size) {
    return "heads (per_layer_config)";
  }
  if (!nearly_equal(ours.score_factor, theirs.score_factor)) {
    return "scale of attention (scale_attn_weights, scale_attn_by_inverse_layer_idx, "
           "query_pre_attn_scalar)";
  }
  const bool grows_alike =
      nearly_equal(ours.temperature, theirs.temperature) &&
      (ours.temperature == 0 || ours.temperature_span == theirs.temperature_span);
  return grows_alike ? nullptr : "llama_4_scaling_beta";
}

const char* lost_in(const LatentAttention& ours, const LatentAttention& theirs) {
  if (ours.rope->settings.interleaved != theirs.rope->settings.interleaved) {
    return "rope_interleave";
  }
  return turn_alike(*ours.rope, *theirs.rope) &&
                 nearly_equal(ours.score_factor, theirs.score_factor)
             ? nullptr
             : "RoPE scaling";
}

const char* lost_in(const DeltaRule& ours, const DeltaRule& theirs) {
  // llama.cpp has one size for both.
  return ours.key_size != ours.value_size ? "linear_value_head_dim"
         : ours.gate != theirs.gate       ? "output_gate_type"
                                          : nullptr;
}

const char* lost_in(const StateSpace& ours, const StateSpace& theirs) {
  return ours.least_time_step > 0 || ours.most_time_step ? "time_step_limit"
         : ours.activation != theirs.activation          ? "mamba_hidden_act"
                                                         : nullptr;
}

const char* lost_in(const Layer& ours, const Layer& theirs, int64_t context_length) {
  if (ours.mixer.index() != theirs.mixer.index()) {
    return "layer_types";
  }
  if (ours.dense.has_value() != theirs.dense.has_value() ||
      ours.experts.has_value() != theirs.experts.has_value()) {
    return "layers without experts (mlp_only_layers, decoder_sparse_step)";
  }
  if (ours.experts && ours.experts->router.normalizes != theirs.experts->router.normalizes) {
    return "norm_topk_prob";
  }
  return std::visit(
      [&]<class Kind>(const Kind& mixer) -> const char* {
        if constexpr (std::is_same_v<Kind, Attention>) {
          return lost_in(mixer, *theirs.attention(), context_length);
        } else if constexpr (std::is_same_v<Kind, std::monostate> ||
                             std::is_same_v<Kind, ShortConvolution>) {
          return nullptr;
        } else {
          return lost_in(mixer, std::get<Kind>(theirs.mixer));
        }
      },
      ours.mixer);
}

const char* lost_in(const Model& model, const Model& read) {
  for (size_t layer = 0; layer < model.layers.size(); ++layer) {
    if (const char* lost = lost_in(model.layers[layer], read.layers[layer], model.context_length)) {
      return lost;
    }
  }
  if (model.activation != read.activation) {
    return "activation (hidden_act, activation_function)";
  }
  return model.family.unknown_to_gguf != nullptr ? model.family.unknown_to_gguf(model) : nullptr;
}

}  // namespace

void require_same_settings(const Model& model, const std::filesystem::path& file) {
  if (const char* lost = lost_in(model, read_gguf_model(file))) {
    refuse(model.path, "GGUF cannot hold this model's ", lost,
           ", so a file would compute something else: run the folder itself");
  }
}

}  // namespace tenon::models
