// The architectures that Tenon knows. Each file of this folder describes one, with its relatives.
#pragma once

#include "layers/layers.hpp"
#include "model/folder_model.hpp"
#include "model/gguf_model.hpp"
#include "writing/settings.hpp"

namespace tenon::models {

using Families = std::vector<Family>;

Families gemma3_families();
Families gemma4_families();
Families glm4_moe_lite_families();
Families gpt2_families();
Families gpt_oss_families();
Families lfm2_families();
Families llama_families();
Families mistral_families();
Families nemotron_h_families();
Families phi3_families();
Families qwen_families();
Families qwen3_5_families();
Families qwen4_exp_families();

}  // namespace tenon::models
