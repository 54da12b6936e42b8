// Nemotron-H. Each layer has one part: Mamba-2, attention without RoPE, a dense part or experts.
#include <algorithm>

#include "families/families.hpp"

namespace tenon::models {
namespace {

constexpr std::string_view kNemotronWithExperts = "nemotron_h_moe";

void require_groups_divide(const StateSpace& mamba, const std::string& file) {
  if (mamba.heads % mamba.groups != 0) {
    refuse(file, "the ", mamba.groups, " groups of its Mamba layers do not divide their ",
           mamba.heads, " heads");
  }
}

// ---- config.json ----

/// The older hybrid_override_pattern has a character for each layer.
std::vector<std::string> nemotron_layer_types(const Config& config, Model& model) {
  const char* key = config.is_set("layer_types") ? "layer_types" : "layers_block_type";
  const auto pattern = config.get_or<std::string>("hybrid_override_pattern", "ME*-");
  model.set_layer_count(
      std::max<int64_t>(config.is_set(key) ? config[key].size() : pattern.size(), 1));
  const std::vector<std::string_view> known{
      "linear_attention", "moe", "full_attention", "mlp", "mamba", "attention"};
  return read_layer_types(config, key, model, known, [&](size_t layer) {
    const size_t kind = std::string_view("ME*-").find(pattern[layer]);
    if (kind == std::string_view::npos) {
      config.refuse("hybrid_override_pattern", " may have only the characters M, E, * and -");
    }
    return known[kind];
  });
}

/// Python writes a bare Infinity, which arrives as a string. transformers wraps it in an object.
bool is_infinity(const Json& value) {
  return (value.is_object() ? member(value, "__float__") : value) == "Infinity";
}

/// time_step_min and time_step_max are no limits: they only say how training starts.
void read_time_step_limit(const Config& config, StateSpace& mamba) {
  const char* key = config.is_set("mamba_dt_limit") ? "mamba_dt_limit" : "time_step_limit";
  if (!config.is_set(key)) {
    return;
  }
  const Json& limit = config[key];
  if (!limit.is_array() || limit.size() != 2 || !limit[0].is_number() ||
      !(is_infinity(limit[1]) || (limit[1].is_number() && limit[0] <= limit[1]))) {
    config.refuse(key, " must be a list of two numbers: the least time step, and then the most");
  }
  mamba.least_time_step = limit[0].get<double>();
  if (limit[1].is_number()) {
    mamba.most_time_step = limit[1].get<double>();
  }
}

StateSpace read_mamba(const Config& config) {
  StateSpace mamba{.heads = config.size("mamba_num_heads"),
                   .head_size = config.size("mamba_head_dim"),
                   .groups = read_either_size(config, "mamba_n_groups", "n_groups"),
                   .state_size = config.size("ssm_state_size"),
                   .taps = read_either_size(config, "mamba_d_conv", "conv_kernel"),
                   .activation = read_activation(config, "mamba_hidden_act")};
  read_time_step_limit(config, mamba);
  require_groups_divide(mamba, config.file());
  return mamba;
}

Experts read_nemotron_experts(const Config& config) {
  return {.count = read_either_size(config, "num_local_experts", "n_routed_experts"),
          .each = {config.size("moe_intermediate_size"), false},
          .router = read_sigmoid_router(config),
          .shared = Dense{config.size("moe_shared_expert_intermediate_size"), false},
          .latent = config.is_set("moe_latent_size") ? config.size("moe_latent_size") : 0};
}

void keep_nemotron_biases(const Config& config, Model& model) {
  std::vector<std::string_view> kept;
  if (config.get<bool>(config.is_set("mamba_conv_bias") ? "mamba_conv_bias" : "use_conv_bias")) {
    kept.emplace_back("blk.#.ssm_conv1d");
  }
  if (config.get<bool>("use_bias")) {
    kept.insert(kept.end(), {"blk.#.ssm_in", "blk.#.ssm_out"});
  }
  if (config.get<bool>("mlp_bias")) {
    kept.insert(kept.end(),
                {"blk.#.ffn_up", "blk.#.ffn_down", "blk.#.ffn_up_shexp", "blk.#.ffn_down_shexp",
                 "blk.#.ffn_latent_down", "blk.#.ffn_latent_up"});
  }
  keep_biases(model, kept);
}

void read_nemotron_config(const Config& config, Model& model) {
  const Attention attention = read_sizes(config, model);
  model.epsilon = config.get<double>("layer_norm_epsilon");
  model.activation = config["mlp_hidden_act"] == "relu2"
                         ? Activation::ReluSquared
                         : read_activation(config, "mlp_hidden_act");
  const std::vector<std::string> types = nemotron_layer_types(config, model);
  for (size_t number = 0; number < types.size(); ++number) {
    Layer& layer = model.layers[number];
    if (types[number] == "mlp") {
      layer.dense = Dense{config.size("intermediate_size"), false};
    } else if (types[number] == "moe") {
      layer.experts = read_nemotron_experts(config);
    } else if (types[number] == "full_attention" || types[number] == "attention") {
      layer.mixer = attention;
    } else {
      layer.mixer = read_mamba(config);
    }
  }
  keep_nemotron_biases(config, model);
}

// ---- GGUF ----

StateSpace read_mamba(const Keys& keys) {
  const int64_t heads = keys.size("ssm.time_step_rank");
  if (keys.size("ssm.inner_size") % heads != 0) {
    keys.refuse("ssm.inner_size", " must be a multiple of the ", heads, " heads");
  }
  const StateSpace mamba{.heads = heads,
                         .head_size = keys.size("ssm.inner_size") / heads,
                         .groups = keys.size("ssm.group_count"),
                         .state_size = keys.size("ssm.state_size"),
                         .taps = keys.size("ssm.conv_kernel")};
  require_groups_divide(mamba, keys.gguf.name());
  return mamba;
}

Experts read_nemotron_experts(const Keys& keys) {
  Experts experts = read_experts(keys);
  experts.each.gated = false;
  experts.router.scoring = Scoring::Sigmoid;
  read_router(keys, experts.router);
  experts.shared = Dense{keys.size("expert_shared_feed_forward_length"), false};
  experts.latent = keys.size_or_zero("moe_latent_size");
  return experts;
}

/// A layer's tensors say what it is. The converter's lists of sizes miss some dense layers.
void read_nemotron_keys(const Keys& keys, Model& model) {
  skip_prediction_layers(keys, model);
  const char* rms = "attention.layer_norm_rms_epsilon";
  model.epsilon = keys.required(keys.number(rms) ? rms : "attention.layer_norm_epsilon");
  model.activation = Activation::ReluSquared;
  const std::vector<int64_t> key_heads = keys.per_layer("attention.head_count_kv", model);
  for (int64_t number = 0; number < std::ssize(model.layers); ++number) {
    Layer& layer = model.layers[number];
    if (const Weight* up = model.find("blk.#.ffn_up.weight", number);
        up != nullptr && !up->shape.empty()) {
      layer.dense = Dense{checked_size(up->shape[0], "the hidden size", model.path), false};
    } else if (model.find("blk.#.ffn_gate_inp.weight", number) != nullptr) {
      layer.experts = read_nemotron_experts(keys);
    } else if (!key_heads.empty() && key_heads[number] > 0) {
      layer.mixer = read_heads(keys, model, key_heads[number]);
    } else {
      layer.mixer = read_mamba(keys);
    }
  }
}

/// To llama.cpp, a layer that has neither key heads nor a hidden size is recurrent.
void write_nemotron_keys(const Model& model, WrittenKeys& keys) {
  keys.own.set_real("attention.layer_norm_epsilon", model.epsilon);
  keys.own.set_real("attention.layer_norm_rms_epsilon", model.epsilon);
  keys.set_per_layer("attention.head_count_kv", model, key_heads_of);
  keys.set_per_layer("feed_forward_length", model, [](const Layer& layer) {
    return layer.dense ? layer.dense->hidden : layer.experts ? layer.experts->each.hidden : 0;
  });
  if (keys.own.encoded.contains("expert_count")) {
    keys.architecture = kNemotronWithExperts;
    keys.own.set_count("expert_shared_count", 1);
  }
}

Value nemotron_logits(Decoder& d) {
  return pre_norm_logits(d, {.feed_forward = "blk.#.attn_norm"});
}

/// Published checkpoints call the model "backbone", and transformers calls it "model".
Names nemotron_names() {
  const Names parts{{"attn_norm", "norm"},
                    {"attn_q", "mixer.q_proj"},
                    {"attn_k", "mixer.k_proj"},
                    {"attn_v", "mixer.v_proj"},
                    {"attn_output", "mixer.o_proj"},
                    {"ssm_in", "mixer.in_proj"},
                    {"ssm_conv1d", "mixer.conv1d"},
                    {"ssm_a", "mixer.A_log"},
                    {"ssm_d", "mixer.D"},
                    {"ssm_dt.bias", "mixer.dt_bias"},
                    {"ssm_norm", "mixer.norm"},
                    {"ssm_out", "mixer.out_proj"},
                    {"ffn_up", "mixer.up_proj"},
                    {"ffn_down", "mixer.down_proj"},
                    {"ffn_gate_inp", "mixer.gate"},
                    {"exp_probs_b.bias", "mixer.gate.e_score_correction_bias"},
                    {"ffn_latent_down", "mixer.fc1_latent_proj"},
                    {"ffn_latent_up", "mixer.fc2_latent_proj"},
                    {"ffn_up_exps.weight", "mixer.experts.*.up_proj.weight"},
                    {"ffn_up_exps.weight", "mixer.experts.up_proj"},
                    {"ffn_down_exps.weight", "mixer.experts.*.down_proj.weight"},
                    {"ffn_down_exps.weight", "mixer.experts.down_proj"},
                    {"ffn_up_shexp", "mixer.shared_experts.up_proj"},
                    {"ffn_down_shexp", "mixer.shared_experts.down_proj"}};
  Names names{{"output", "lm_head"}};
  for (const std::string root : {"backbone", "model"}) {
    names.push_back({"token_embd", root + ".embeddings"});
    names.push_back({"output_norm", root + ".norm_f"});
    std::ranges::copy(in_layers(parts, root + ".layers.#."), std::back_inserter(names));
  }
  return names;
}

}  // namespace

Families nemotron_h_families() {
  const Family dense{.model_type = "nemotron_h",
                     .name_in_gguf = "nemotron_h",
                     .defaults = usual_defaults(R"("num_key_value_heads": 8, "head_dim": 128,
          "max_position_embeddings": 4096, "intermediate_size": 21504, "mlp_hidden_act": "relu2",
          "layer_norm_epsilon": 1e-5, "ssm_state_size": 128, "mamba_num_heads": 128,
          "mamba_head_dim": 64, "mamba_hidden_act": "silu", "n_groups": 8, "conv_kernel": 4,
          "use_conv_bias": true, "use_bias": false, "n_routed_experts": 8,
          "moe_intermediate_size": 7688, "moe_shared_expert_intermediate_size": 7688,
          "num_experts_per_tok": 2, "routed_scaling_factor": 1, "n_group": 1, "topk_group": 1,
          "norm_topk_prob": true)"),
                     .read_config = read_nemotron_config,
                     .read_keys = read_nemotron_keys,
                     .logits = nemotron_logits,
                     .names = nemotron_names(),
                     .epsilon_key = "",
                     .write_keys = write_nemotron_keys,
                     .unknown_to_gguf = unknown_biases};
  return {dense,
          {.name_in_gguf = kNemotronWithExperts,
           .read_keys = read_nemotron_keys,
           .logits = nemotron_logits,
           .epsilon_key = ""}};
}

}  // namespace tenon::models
