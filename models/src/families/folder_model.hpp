// What families read config.json with.
#pragma once

#include "families/model.hpp"
#include "files/config.hpp"

namespace tenon::models {

Activation read_activation(const Config& config, const char* key);
/// Sets the model's RoPE, and lengthens its context to what a scaling is made for.
void read_rope(const Config& config, Model& model);
/// transformers ignores the biases that a model's settings do not call for.
void keep_biases(Model& model, const std::vector<std::string_view>& kept);

}  // namespace tenon::models
