// A model's settings, as GGUF's keys.
#include <algorithm>
#include <cmath>

#include "error.hpp"
#include "writing/writing.hpp"

namespace tenon::models {
namespace {

void add_rope(const RopeSettings& rope, GgufKeys& keys) {
  keys.set_real("rope.freq_base", rope.base);
  keys.set_count("rope.dimension_count", rope.dimensions);
  const bool yarn = rope.scaling == RopeScaling::Yarn;
  if (rope.scaling != RopeScaling::None) {
    keys.set("rope.scaling.type", yarn ? "yarn" : "linear");
    keys.set_real("rope.scaling.factor", rope.factor);
    keys.set_count("rope.scaling.original_context_length", std::llround(rope.original_context));
  }
  // This key multiplies the factor that the scaling has of itself.
  const double own = yarn ? yarn_attention_factor(rope.factor) : 1;
  if (!nearly_equal(rope.attention_factor, own)) {
    keys.set_real("rope.scaling.attn_factor", rope.attention_factor / own);
  }
  const RopeSettings usual;
  if (rope.beta_fast != usual.beta_fast || rope.beta_slow != usual.beta_slow) {
    keys.set_real("rope.scaling.yarn_beta_fast", rope.beta_fast);
    keys.set_real("rope.scaling.yarn_beta_slow", rope.beta_slow);
  }
  if (yarn && !rope.truncate) {
    keys.set_flag("rope.scaling.yarn_truncate", false);
  }
}

void add_counts(GgufKeys& keys, std::initializer_list<std::pair<const char*, int64_t>> counts) {
  for (const auto& [key, value] : counts) {
    keys.set_count(key, value);
  }
}

void add_mixer(const std::monostate& /*none*/, GgufKeys& /*keys*/) {}

void add_mixer(const Attention& attention, GgufKeys& keys) {
  add_counts(keys, {{"attention.head_count", attention.heads},
                    {"attention.head_count_kv", attention.key_heads},
                    {"attention.key_length", attention.head_size},
                    {"attention.value_length", attention.head_size}});
}

/// To llama.cpp, the cache's latent is one head of keys and values.
void add_mixer(const LatentAttention& attention, GgufKeys& keys) {
  const int64_t turned = attention.rope->settings.dimensions;
  add_counts(keys, {{"attention.head_count", attention.heads},
                    {"attention.head_count_kv", 1},
                    {"attention.key_length", attention.rank + turned},
                    {"attention.value_length", attention.rank},
                    {"attention.key_length_mla", attention.plain_size + turned},
                    {"attention.value_length_mla", attention.value_size},
                    {"attention.q_lora_rank", attention.query_rank},
                    {"attention.kv_lora_rank", attention.rank}});
}

void add_mixer(const DeltaRule& rule, GgufKeys& keys) {
  add_counts(keys, {{"ssm.conv_kernel", rule.taps},
                    {"ssm.state_size", rule.key_size},
                    {"ssm.group_count", rule.key_heads},
                    {"ssm.time_step_rank", rule.value_heads},
                    {"ssm.inner_size", rule.value_heads * rule.value_size}});
}

void add_mixer(const StateSpace& mamba, GgufKeys& keys) {
  add_counts(keys, {{"ssm.conv_kernel", mamba.taps},
                    {"ssm.state_size", mamba.state_size},
                    {"ssm.group_count", mamba.groups},
                    {"ssm.time_step_rank", mamba.heads},
                    {"ssm.inner_size", mamba.heads * mamba.head_size}});
}

void add_mixer(const ShortConvolution& convolution, GgufKeys& keys) {
  keys.set_count("shortconv.l_cache", convolution.taps);
}

void add_experts(const Experts& experts, GgufKeys& keys) {
  const Router& router = experts.router;
  add_counts(keys, {{"expert_count", experts.count},
                    {"expert_used_count", router.used},
                    {"expert_feed_forward_length", experts.each.hidden}});
  if (experts.shared) {
    keys.set_count("expert_shared_feed_forward_length", experts.shared->hidden);
  }
  if (experts.latent != 0) {
    keys.set_count("moe_latent_size", experts.latent);
  }
  if (router.scoring == Scoring::Sigmoid) {
    constexpr int64_t kSigmoid = 2;
    add_counts(keys, {{"expert_gating_func", kSigmoid},
                      {"expert_group_count", router.groups},
                      {"expert_group_used_count", router.used_groups}});
    keys.set_flag("expert_weights_norm", router.normalizes);
    keys.set_real("expert_weights_scale", router.scale);
  }
}

const Rope* rope_of_keys(const Model& model) {
  for (const Layer& layer : model.layers) {
    if (const auto* latent = std::get_if<LatentAttention>(&layer.mixer)) {
      return latent->rope.get();
    }
  }
  const Attention* full = first_attention(model, false);
  return full != nullptr && full->rope ? full->rope.get() : model.first_rope();
}

}  // namespace

const Attention* first_attention(const Model& model, bool slides) {
  for (const Layer& layer : model.layers) {
    if (const Attention* each = layer.attention();
        each != nullptr && (each->window > 0) == slides) {
      return each;
    }
  }
  return nullptr;
}

int64_t key_heads_of(const Layer& layer) {
  return layer.attention() != nullptr ? layer.attention()->key_heads : 0;
}

std::optional<RopeSettings> rope_in_gguf(const Model& model) {
  const Rope* rope = rope_of_keys(model);
  if (rope == nullptr) {
    return std::nullopt;
  }
  const bool as_it_is =
      model.family.yarn_ramp_in_gguf && rope->settings.scaling == RopeScaling::Yarn;
  return as_it_is ? rope->settings : rope->settings_for_gguf();
}

const char* unknown_biases(const Model& model) {
  constexpr std::array<std::pair<const char*, const char*>, 4> kSettings{
      {{"blk.#.attn_output.bias", "attention_bias"},
       {"blk.#.ffn_up.bias", "mlp_bias"},
       {"blk.#.ssm_out.bias", "use_bias"},
       {"blk.#.shortconv.conv.bias", "conv_bias"}}};
  for (const auto& [name, setting] : kSettings) {
    for (int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
      if (model.find(name, layer) != nullptr) {
        return setting;
      }
    }
  }
  return nullptr;
}

const char* unknown_rope_divisors(const Model& model) {
  const std::optional<RopeSettings> rope = rope_in_gguf(model);
  return rope && !rope->divisors.empty()
             ? "RoPE scaling (llama3, or YaRN with beta_fast, beta_slow or truncate)"
             : nullptr;
}

const char* unknown_beyond_llama(const Model& model) {
  const char* bias = unknown_biases(model);
  return bias != nullptr ? bias : unknown_rope_divisors(model);
}

void WrittenKeys::set_per_layer(const std::string& key, const Model& model,
                                const std::function<int64_t(const Layer&)>& value) {
  std::vector<int32_t> values;
  for (const Layer& layer : model.layers) {
    values.push_back(static_cast<int32_t>(value(layer)));
  }
  if (std::ranges::count(values, values[0]) == std::ssize(values)) {
    own.set_count(key, values[0]);
  } else {
    own.set_list(key, values);
  }
}

void WrittenKeys::set_sliding_layers(const Model& model, int64_t period) {
  const Attention* sliding = first_attention(model, true);
  own.set_count("attention.sliding_window",
                sliding != nullptr ? sliding->window : model.context_length);
  std::vector<bool> slides;
  bool is_usual = period > 0;
  for (const Layer& layer : model.layers) {
    slides.push_back(layer.attention()->window > 0);
    is_usual = is_usual && slides.back() == (std::ssize(slides) % period != 0);
  }
  if (!is_usual) {
    own.set_list("attention.sliding_window_pattern", slides);
  }
}

void add_settings(const Model& model, GgufKeys& keys) {
  WrittenKeys written{std::string(model.family.name_in_gguf), {}, keys};
  GgufKeys& own = written.own;
  add_counts(own, {{"context_length", model.context_length},
                   {"embedding_length", model.width},
                   {"block_count", std::ssize(model.layers)},
                   {"vocab_size", model.vocabulary}});
  if (!model.family.epsilon_key.empty()) {
    own.set_real(std::string(model.family.epsilon_key), model.epsilon);
  }
  if (model.logit_cap != 0) {
    own.set_real("final_logit_softcapping", model.logit_cap);
  }
  // The first layer of each kind speaks for all. A file in which that loses anything is refused.
  for (auto layer = model.layers.rbegin(); layer != model.layers.rend(); ++layer) {
    std::visit([&](const auto& mixer) { add_mixer(mixer, own); }, layer->mixer);
    if (layer->experts) {
      add_experts(*layer->experts, own);
    }
    if (layer->dense || layer->experts) {
      own.set_count("feed_forward_length",
                    (layer->dense ? *layer->dense : layer->experts->each).hidden);
    }
  }
  if (const Attention* full = first_attention(model, false)) {
    add_mixer(*full, own);
  }
  if (const Attention* sliding = first_attention(model, true);
      sliding != nullptr && sliding->window < model.context_length) {
    own.set_count("attention.sliding_window", sliding->window);
  }
  if (const std::optional<RopeSettings> rope = rope_in_gguf(model)) {
    add_rope(*rope, own);
  }
  if (model.family.write_keys != nullptr) {
    model.family.write_keys(model, written);
  }
  keys.set("general.architecture", written.architecture);
  for (auto& [key, value] : own.encoded) {
    keys.encoded[text(written.architecture, ".", key)] = std::move(value);
  }
  add_sampling(model.sampling, keys);
  if (!model.suppressed_tokens.empty()) {
    keys.set_list("tokenizer.ggml.suppress_tokens", model.suppressed_tokens);
  }
}

}  // namespace tenon::models
