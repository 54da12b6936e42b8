// Checkpoints in which a text model stands beside other parts, such as a vision tower.
#pragma once

#include "files/json.hpp"
#include "files/weights.hpp"

namespace tenon::models {

/// The settings of the text model, from those of the whole checkpoint.
Json text_settings(const Json& whole);
/// Leaves only the text model's tensors.
void drop_towers(Weights& weights);
/// Gives them the names that they have in a checkpoint of the text model alone.
void unwrap_text_model(Weights& weights);

}  // namespace tenon::models
