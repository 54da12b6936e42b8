// GPT-2.
#include "error.hpp"
#include "families/decoder.hpp"

namespace tenon::models {
namespace {

Value biased_norm(Decoder& d, const Value& x, std::string_view name) {
  const Value weight = d.weight(text(name, ".weight"), {d.model.width});
  return layer_norm(x, weight, d.weight(text(name, ".bias"), {d.model.width}), d.model.epsilon);
}

Value self_attention(Decoder& d, const Value& x) {
  const int64_t width = d.model.width;
  const Value all = d.linear(x, "blk.#.attn_qkv", 3 * width);
  const auto third = [&](int64_t number) { return d.heads(slice(all, 1, number * width, width)); };
  return d.linear(d.attend(third(0), third(1), third(2)), "blk.#.attn_output", width);
}

Value plain_feed_forward(Decoder& d, const Value& x) {
  return d.linear(d.activation(d.linear(x, "blk.#.ffn_up", d.model.hidden)), "blk.#.ffn_down",
                  d.model.width);
}

Value gpt2_logits(Decoder& d) {
  Value x = d.look_up("token_embd.weight", d.model.vocabulary, d.tokens);
  x = x + d.look_up("position_embd.weight", d.model.context_length, d.positions);
  for (d.layer = 0; d.layer < std::ssize(d.model.layers); ++d.layer) {
    x = x + self_attention(d, biased_norm(d, x, "blk.#.attn_norm"));
    x = x + plain_feed_forward(d, biased_norm(d, x, "blk.#.ffn_norm"));
  }
  return d.to_vocabulary(biased_norm(d, gather(x, d.rows), "output_norm"));
}

}  // namespace

Family gpt2_family() {
  return {{"gpt2"},
          gpt2_logits,
          {{"token_embd", "transformer.wte"},
           {"position_embd", "transformer.wpe"},
           {"blk.#.attn_norm", "transformer.h.#.ln_1"},
           {"blk.#.attn_qkv", "transformer.h.#.attn.c_attn"},
           {"blk.#.attn_output", "transformer.h.#.attn.c_proj"},
           {"blk.#.ffn_norm", "transformer.h.#.ln_2"},
           {"blk.#.ffn_up", "transformer.h.#.mlp.c_fc"},
           {"blk.#.ffn_down", "transformer.h.#.mlp.c_proj"},
           {"output_norm", "transformer.ln_f"},
           {"output", "lm_head"}},
          true};
}

}  // namespace tenon::models
