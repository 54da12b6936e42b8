// The settings of RoPE in config.json, as transformers reads them.
#include <algorithm>

#include "model/folder_model.hpp"

namespace tenon::models {
namespace {

constexpr const char* kTurnedShare = "partial_rotary_factor";

const char* rope_type_key(const Config& rope) {
  return rope.has("rope_type") ? "rope_type" : "type";
}

const Config& holder_of(const char* key, const Config& config, const Config& rope) {
  return rope.has(key) ? rope : config;
}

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
  const std::string type = rope_type(rope);
  // A dynamic scaling starts only past max_position_embeddings, where the context ends.
  if (type == "default" || type == "dynamic") {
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
    rope.refuse(rope_type_key(rope), ": the RoPE scaling \"", type,
                "\" is not supported; these are: dynamic, linear, llama3, yarn");
  }
}

}  // namespace

Config rope_config(const Config& config) {
  // The older key replaces the newer one whole, with any rope_theta in it.
  const char* key = config["rope_scaling"].empty() ? "rope_parameters" : "rope_scaling";
  if (std::ranges::any_of(config[key], &Json::is_object)) {
    config.refuse(key, " must be one object of settings, for all layers");
  }
  return config.inner(key);
}

std::string rope_type(const Config& rope) {
  return rope.has(rope_type_key(rope)) ? rope.get<std::string>(rope_type_key(rope)) : "default";
}

double rope_share(const Config& config, const Config& rope) {
  return holder_of(kTurnedShare, config, rope).get_or(kTurnedShare, 1.0);
}

int64_t turned_dimensions(const Config& config, const Config& rope, int64_t head_size) {
  const double share = rope_share(config, rope);
  const auto dimensions =
      static_cast<int64_t>(std::clamp(share, 0.0, 1.0) * static_cast<double>(head_size));
  if (share > 1 || dimensions == 0 || dimensions % 2 != 0) {
    holder_of(kTurnedShare, config, rope)
        .refuse(kTurnedShare, " is ", share, ", which leaves no whole pairs of a head of ",
                head_size);
  }
  return dimensions;
}

RopeSettings read_rope_settings(const Config& config, const Config& rope, const Model& model,
                                int64_t dimensions) {
  RopeSettings settings;
  settings.dimensions = dimensions;
  settings.base = holder_of("rope_theta", config, rope).positive("rope_theta");
  read_scaling(config, rope, model, settings);
  return settings;
}

RopeSettings read_whole_rope(const Config& config, const Config& rope, const Model& model,
                             int64_t head_size) {
  // transformers reads the share only for a scaling.
  if (rope_type(rope) != "default" && rope_share(config, rope) != 1) {
    holder_of(kTurnedShare, config, rope)
        .refuse(kTurnedShare, " must be 1: this architecture turns whole heads");
  }
  return read_rope_settings(config, rope, model, head_size);
}

std::shared_ptr<const Rope> read_rope(const Config& config, Model& model, int64_t head_size) {
  return model.make_rope(read_whole_rope(config, rope_config(config), model, head_size));
}

}  // namespace tenon::models
