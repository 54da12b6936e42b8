// Llama and its relatives, which differ in biases, norms on heads, windows and RoPE.
#include "error.hpp"
#include "families/decoder.hpp"

namespace tenon::models {
namespace {

Value norm(Decoder& d, const Value& x, std::string_view name) {
  return rms_norm(x, d.weight(text(name, ".weight"), {x.shape().back().factor}), d.model.epsilon);
}

Value self_attention(Decoder& d, const Value& x, const Value& frequencies) {
  const Model& model = d.model;
  const auto project = [&](std::string_view name, int64_t count) {
    return d.heads(d.linear(x, name, count * model.head_size));
  };
  Value queries = project("blk.#.attn_q", model.heads);
  Value keys = project("blk.#.attn_k", model.key_heads);
  const Value values = project("blk.#.attn_v", model.key_heads);
  if (model.architecture == "qwen3") {
    queries = norm(d, queries, "blk.#.attn_q_norm");
    keys = norm(d, keys, "blk.#.attn_k_norm");
  }
  if (model.layers[d.layer].rotates) {
    queries = rope(queries, d.positions, frequencies, model.rope.interleaved);
    keys = rope(keys, d.positions, frequencies, model.rope.interleaved);
  }
  return d.linear(d.attend(queries, keys, values), "blk.#.attn_output", model.width);
}

Value feed_forward(Decoder& d, const Value& x) {
  const Value gate = d.linear(x, "blk.#.ffn_gate", d.model.hidden);
  const Value up = d.linear(x, "blk.#.ffn_up", d.model.hidden);
  return d.linear(d.activation(gate) * up, "blk.#.ffn_down", d.model.width);
}

Value logits(Decoder& d) {
  const Rope& rope = d.model.rope;
  const Value frequencies =
      d.graph.constant("frequencies", {std::ssize(rope.frequencies)}, rope.frequencies);
  Value x = d.look_up("token_embd.weight", d.model.vocabulary, d.tokens);
  for (d.layer = 0; d.layer < std::ssize(d.model.layers); ++d.layer) {
    x = x + self_attention(d, norm(d, x, "blk.#.attn_norm"), frequencies);
    x = x + feed_forward(d, norm(d, x, "blk.#.ffn_norm"));
  }
  return d.to_vocabulary(norm(d, gather(x, d.rows), "output_norm"));
}

}  // namespace

Family llama_family() {
  return {{"llama", "mistral", "qwen2", "qwen3", "smollm3"},
          logits,
          {{"token_embd", "model.embed_tokens"},
           {"blk.#.attn_norm", "model.layers.#.input_layernorm"},
           {"blk.#.attn_q", "model.layers.#.self_attn.q_proj"},
           {"blk.#.attn_k", "model.layers.#.self_attn.k_proj"},
           {"blk.#.attn_v", "model.layers.#.self_attn.v_proj"},
           {"blk.#.attn_q_norm", "model.layers.#.self_attn.q_norm"},
           {"blk.#.attn_k_norm", "model.layers.#.self_attn.k_norm"},
           {"blk.#.attn_output", "model.layers.#.self_attn.o_proj"},
           {"blk.#.ffn_norm", "model.layers.#.post_attention_layernorm"},
           {"blk.#.ffn_gate", "model.layers.#.mlp.gate_proj"},
           {"blk.#.ffn_up", "model.layers.#.mlp.up_proj"},
           {"blk.#.ffn_down", "model.layers.#.mlp.down_proj"},
           {"output_norm", "model.norm"},
           {"output", "lm_head"}}};
}

}  // namespace tenon::models
