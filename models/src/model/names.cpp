#include "model/names.hpp"

#include <algorithm>

namespace tenon::models {

Names in_layers(Names names, std::string_view prefix) {
  for (Name& name : names) {
    name.in_gguf.insert(0, "blk.#.");
    name.in_folder.insert(0, prefix);
  }
  return names;
}

Names operator|(Names names, const Names& changes) {
  std::erase_if(names, [&](const Name& name) {
    return std::ranges::count(changes, name.in_gguf, &Name::in_gguf) > 0;
  });
  names.insert(names.end(), changes.begin(), changes.end());
  return names;
}

Names usual_names() {
  return Names{{"token_embd", "model.embed_tokens"}} |
         in_layers({{"attn_norm", "input_layernorm"},
                    {"attn_q", "self_attn.q_proj"},
                    {"attn_k", "self_attn.k_proj"},
                    {"attn_v", "self_attn.v_proj"},
                    {"attn_q_norm", "self_attn.q_norm"},
                    {"attn_k_norm", "self_attn.k_norm"},
                    {"attn_output", "self_attn.o_proj"},
                    {"ffn_norm", "post_attention_layernorm"},
                    {"ffn_gate", "mlp.gate_proj"},
                    {"ffn_up", "mlp.up_proj"},
                    {"ffn_down", "mlp.down_proj"}}) |
         Names{{"output_norm", "model.norm"}, {"output", "lm_head"}};
}

Names usual_expert_names() {
  return in_layers({{"ffn_gate_inp", "mlp.gate"},
                    {"ffn_gate_exps", "mlp.experts.*.gate_proj"},
                    {"ffn_up_exps", "mlp.experts.*.up_proj"},
                    {"ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj"},
                    {"ffn_down_exps.weight", "mlp.experts.*.down_proj.weight"},
                    {"ffn_down_exps.weight", "mlp.experts.down_proj"}});
}

}  // namespace tenon::models
