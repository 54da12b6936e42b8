// What Qwen 4 takes from Qwen 3.5.
#pragma once

#include "families/families.hpp"

namespace tenon::models {

/// What usual_defaults takes.
std::string qwen3_5_moe_defaults();
Names qwen3_5_names();
/// Sets each layer's mixer. `attention_types` are what layer_types calls a layer with attention.
void read_qwen3_5_mixers(const Config& config, Model& model,
                         const std::vector<std::string_view>& attention_types);
void read_qwen3_5_experts(const Config& config, Model& model, bool normalizes);
void read_qwen3_5_keys(const Keys& keys, Model& model);
void write_qwen3_5_keys(const Model& model, WrittenKeys& keys);

}  // namespace tenon::models
