// GLM 4.7 Flash: latent attention, and experts chosen by sigmoids beside a shared one. Its GGUF
// files have DeepSeek V2's architecture.
#include <algorithm>
#include <cmath>

#include "families/families.hpp"

namespace tenon::models {
namespace {

/// YaRN's mscale_all_dim scales whole scores, and not only the part that RoPE turns.
double score_factor_of(const RopeSettings& rope, double weight) {
  return std::pow(yarn_attention_factor(rope.factor, weight), 2);
}

void read_glm_config(const Config& config, Model& model) {
  const int64_t heads = read_usual_settings(config, model).heads;
  const Config rope = rope_config(config);
  RopeSettings turning = read_whole_rope(config, rope, model, config.size("qk_rope_head_dim"));
  turning.interleaved = config.get<bool>("rope_interleave");
  const LatentAttention attention{
      .heads = heads,
      .query_rank = config.is_set("q_lora_rank") ? config.size("q_lora_rank") : 0,
      .rank = config.size("kv_lora_rank"),
      .plain_size = config.size("qk_nope_head_dim"),
      .value_size = config.size("v_head_dim"),
      .rope = model.make_rope(turning),
      .score_factor = score_factor_of(turning, rope.get_or("mscale_all_dim", 0.0)),
      .epsilon = 1e-6};
  const int64_t hidden = config.size("moe_intermediate_size");
  const Experts experts{.count = read_either_size(config, "num_local_experts", "n_routed_experts"),
                        .each = {hidden},
                        .router = read_sigmoid_router(config),
                        .shared = Dense{hidden * config.size("n_shared_experts")}};
  const auto types = read_layer_types(config, "mlp_layer_types", model, {"dense", "sparse"},
                                      [](size_t layer) { return layer == 0 ? "dense" : "sparse"; });
  for (size_t layer = 0; layer < types.size(); ++layer) {
    model.layers[layer] = types[layer] == "dense"
                              ? Layer{attention, Dense{config.size("intermediate_size")}}
                              : Layer{.mixer = attention, .experts = experts};
  }
  skip_prediction_layers(config, model);
  std::vector<std::string_view> kept;
  if (config.get<bool>("attention_bias")) {
    kept = {"blk.#.attn_q_a", "blk.#.attn_kv_a_mqa", "blk.#.attn_output"};
  }
  keep_biases(model, kept);
}

LatentAttention read_latent_attention(const Keys& keys, Model& model) {
  keys.require("attention.temperature_scale", 0, "this architecture's scores have one scale");
  // In older files, the usual two keys have the sizes of a head.
  const auto of_head = [&](const std::string& key) {
    return keys.size(keys.number(key + "_mla") ? key + "_mla" : key);
  };
  const int64_t size = of_head("attention.key_length");
  RopeSettings rope = read_rope_settings(keys, model, size);
  if (rope.dimensions == size) {
    keys.refuse("rope.dimension_count", " must be less than a head's ", size, " values");
  }
  read_yarn_ramp(keys, rope);
  // The file holds a tenth of mscale_all_dim, and takes mscale to be the same.
  const double weight = 10 * keys.number("rope.scaling.yarn_log_multiplier").value_or(0);
  if (rope.scaling == RopeScaling::Yarn && weight != 0) {
    rope.attention_factor /= yarn_attention_factor(rope.factor);
  }
  return {.heads = keys.size("attention.head_count"),
          .query_rank = keys.size_or_zero("attention.q_lora_rank"),
          .rank = keys.size("attention.kv_lora_rank"),
          .plain_size = size - rope.dimensions,
          .value_size = of_head("attention.value_length"),
          .rope = model.make_rope(rope),
          .score_factor = score_factor_of(rope, weight),
          .epsilon = model.epsilon};
}

/// GLM's files name no scoring. A router with a bias has sigmoids, and DeepSeek V2's has none.
Scoring read_scoring(const Keys& keys, const Model& model, int64_t layer) {
  constexpr int64_t kSoftmax = 1;
  constexpr int64_t kSigmoid = 2;
  const int64_t named = keys.size_or_zero("expert_gating_func");
  if (named > kSigmoid) {
    keys.refuse("expert_gating_func", " is ", named, ", and must be 1 (softmax) or 2 (sigmoid)");
  }
  const bool biased = model.find("blk.#.exp_probs_b.bias", layer) != nullptr;
  return named == kSoftmax || (named == 0 && !biased) ? Scoring::Softmax : Scoring::Sigmoid;
}

void read_glm_keys(const Keys& keys, Model& model) {
  skip_prediction_layers(keys, model);
  const LatentAttention attention = read_latent_attention(keys, model);
  for (int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
    if (model.find("blk.#.ffn_gate_inp.weight", layer) == nullptr) {
      model.layers[layer] = {attention, Dense{keys.size("feed_forward_length")}};
      continue;
    }
    Experts experts = read_experts(keys);
    read_router(keys, experts.router);
    experts.router.scoring = read_scoring(keys, model, layer);
    if (const int64_t shared = keys.size_or_zero("expert_shared_count"); shared > 0) {
      experts.shared = Dense{experts.each.hidden * shared};
    }
    model.layers[layer] = {.mixer = attention, .experts = experts};
  }
}

int64_t leading_dense_layers(const Model& model) {
  const auto has_experts = [](const Layer& layer) { return layer.experts.has_value(); };
  return std::ranges::find_if(model.layers, has_experts) - model.layers.begin();
}

void write_glm_keys(const Model& model, WrittenKeys& keys) {
  keys.own.set_count("leading_dense_block_count", leading_dense_layers(model));
  if (const std::optional<Experts>& experts = model.layers.back().experts) {
    keys.own.set_count("expert_shared_count", experts->shared->hidden / experts->each.hidden);
  }
  const auto& attention = std::get<LatentAttention>(model.layers[0].mixer);
  if (attention.score_factor != 1) {
    const double logarithm = std::log(attention.rope->settings.factor);
    keys.own.set_real("rope.scaling.yarn_log_multiplier",
                      (std::sqrt(attention.score_factor) - 1) / logarithm);
    keys.own.encoded.erase("rope.scaling.attn_factor");  // the multiplier stands for it
  }
}

const char* unknown_to_glm(const Model& model) {
  const auto is_dense = [](const Layer& layer) { return layer.dense.has_value(); };
  if (std::ranges::count_if(model.layers, is_dense) != leading_dense_layers(model) ||
      !model.layers.back().experts) {
    return "mlp_layer_types";
  }
  return unknown_beyond_llama(model);
}

}  // namespace

Families glm4_moe_lite_families() {
  return {{.model_type = "glm4_moe_lite",
           .name_in_gguf = "deepseek2",
           .defaults = usual_defaults(R"("hidden_size": 2048, "intermediate_size": 10240,
               "moe_intermediate_size": 1536, "num_hidden_layers": 47, "num_attention_heads": 20,
               "n_shared_experts": 1, "n_routed_experts": 64, "routed_scaling_factor": 1.8,
               "kv_lora_rank": 512, "q_lora_rank": 768, "qk_rope_head_dim": 64, "v_head_dim": 256,
               "qk_nope_head_dim": 192, "n_group": 1, "topk_group": 1, "num_experts_per_tok": 4,
               "norm_topk_prob": true, "max_position_embeddings": 202752, "rms_norm_eps": 1e-5,
               "rope_interleave": true)"),
           .read_config = read_glm_config,
           .read_keys = read_glm_keys,
           .logits = usual_logits,
           .names = usual_names() | usual_expert_names() |
                    in_layers({{"attn_q_a", "self_attn.q_a_proj"},
                               {"attn_q_a_norm", "self_attn.q_a_layernorm"},
                               {"attn_q_b", "self_attn.q_b_proj"},
                               {"attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"},
                               {"attn_kv_a_norm", "self_attn.kv_a_layernorm"},
                               {"attn_kv_b", "self_attn.kv_b_proj"},
                               {"exp_probs_b.bias", "mlp.gate.e_score_correction_bias"},
                               {"ffn_gate_shexp", "mlp.shared_experts.gate_proj"},
                               {"ffn_up_shexp", "mlp.shared_experts.up_proj"},
                               {"ffn_down_shexp", "mlp.shared_experts.down_proj"}}),
           .interleaved_in_gguf = true,
           .write_keys = write_glm_keys,
           .unknown_to_gguf = unknown_to_glm,
           .overrides_tokenizer = true}};
}

}  // namespace tenon::models
