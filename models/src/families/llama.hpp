// What Llama's relatives take from it.
#pragma once

#include "families/families.hpp"

namespace tenon::models {

/// Each gives all layers attention with RoPE on whole heads, and a dense feed-forward part.
void read_llama_layers(const Config& config, Model& model);
void read_llama_layers(const Keys& keys, Model& model);

}  // namespace tenon::models
