// What families read config.json with.
#pragma once

#include <functional>

#include "files/config.hpp"
#include "model/model.hpp"

namespace tenon::models {

/// Llama's defaults for the settings that most families have, and then `own`, as Family::defaults.
std::string usual_defaults(std::string_view own);

/// Sets the model's width, context and number of layers, and returns the sizes of its heads.
Attention read_sizes(const Config& config, Model& model);
/// The same, and also the epsilon and the activation.
Attention read_usual_settings(const Config& config, Model& model);
Activation read_activation(const Config& config, const char* key);
/// A size that goes by two names. The first counts if it is set.
int64_t read_either_size(const Config& config, const char* first, const char* second);
/// One of `known` for each layer. `usual` gives it if the setting is not set.
std::vector<std::string> read_layer_types(const Config& config, const char* key, const Model& model,
                                          const std::vector<std::string_view>& known,
                                          const std::function<std::string_view(size_t)>& usual);
/// Gives the window to the layers that layer_types names, or without it to those that `slide`.
void read_windows(const Config& config, Model& model, const std::function<bool(size_t)>& slide);
/// A router that chooses by sigmoids, among groups of experts.
Router read_sigmoid_router(const Config& config);
/// Lets a checkpoint hold the layers after the last, which predict further tokens.
void skip_prediction_layers(const Config& config, Model& model);

/// The settings of RoPE, from either of their two keys.
Config rope_config(const Config& config);
/// The name of the scaling in such settings.
std::string rope_type(const Config& rope);
/// partial_rotary_factor: the share of a head that RoPE turns.
double rope_share(const Config& config, const Config& rope);
/// `rope` holds the settings, and `config` those that it lacks.
RopeSettings read_rope_settings(const Config& config, const Config& rope, const Model& model,
                                int64_t dimensions);
/// For an architecture that turns whole heads.
RopeSettings read_whole_rope(const Config& config, const Config& rope, const Model& model,
                             int64_t head_size);
/// The same, with the settings that all layers have.
std::shared_ptr<const Rope> read_rope(const Config& config, Model& model, int64_t head_size);
/// The values of a head that turn, by partial_rotary_factor.
int64_t turned_dimensions(const Config& config, const Config& rope, int64_t head_size);

/// transformers ignores the biases that a model's settings do not call for.
void keep_biases(Model& model, const std::vector<std::string_view>& kept);
/// The names of attention's four projections if `used`, and otherwise none.
std::vector<std::string_view> attention_biases(bool used);

}  // namespace tenon::models
