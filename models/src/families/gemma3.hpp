// What Gemma 4 takes from Gemma 3.
#pragma once

#include "families/families.hpp"

namespace tenon::models {

/// What usual_defaults takes.
std::string gemma_defaults();
Names gemma_names();
/// Sets all but RoPE and the scale of scores. Without layer_types, each `period`th layer has no
/// window.
void read_gemma_layers(const Config& config, Model& model, int64_t period);
void read_gemma_keys(const Keys& keys, Model& model);
/// Refuses RoPE settings that are not for one of the two kinds of layer.
void require_rope_by_layer_type(const Config& config);
/// Scaled by √width.
Value gemma_embeddings(Decoder& d);

}  // namespace tenon::models
