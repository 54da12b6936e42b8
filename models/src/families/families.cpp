#include "families/families.hpp"

#include <algorithm>

namespace tenon::models {

std::vector<Family> all_families() {
  Families all;
  for (const auto some :
       {llama_families, mistral_families, qwen_families, qwen3_5_families, qwen4_exp_families,
        gemma3_families, gemma4_families, gpt_oss_families, phi3_families, glm4_moe_lite_families,
        lfm2_families, nemotron_h_families, gpt2_families}) {
    std::ranges::move(some(), std::back_inserter(all));
  }
  return all;
}

}  // namespace tenon::models
