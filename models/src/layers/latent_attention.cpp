// Latent attention. The cache holds a token's latent and its turned key, for all heads at once. No
// key or value is made from them: queries are brought into the latent's space, and results out.
#include <cmath>

#include "layers/layers.hpp"

namespace tenon::models {
namespace {

/// The matrices of each head, as [heads, inputs, outputs].
struct HeadMatrices {
  Value into_latent;
  Value out_of_latent;
};

HeadMatrices head_matrices(Decoder& d, const LatentAttention& settings) {
  const int64_t heads = settings.heads;
  const int64_t plain = settings.plain_size;
  if (d.has("blk.#.attn_k_b.weight")) {
    return {
        transpose(d.weight("blk.#.attn_k_b.weight", {heads, settings.rank, plain})),
        transpose(d.weight("blk.#.attn_v_b.weight", {heads, settings.value_size, settings.rank}))};
  }
  const int64_t rows = plain + settings.value_size;
  const Value both = reshape(d.weight("blk.#.attn_kv_b.weight", {heads * rows, settings.rank}),
                             {heads, rows, settings.rank});
  return {slice(both, 1, 0, plain), transpose(slice(both, 1, plain, settings.value_size))};
}

/// Multiplies each head of [tokens, heads, inputs] by its own matrix.
Value by_head(const Value& x, const Value& matrices) {
  return permute(matmul(permute(x, {1, 0, 2}), matrices), {1, 0, 2});
}

}  // namespace

Value mix(Decoder& d, const Value& x, const LatentAttention& settings) {
  const Rope& rope = *settings.rope;
  const int64_t turned = rope.settings.dimensions;
  const int64_t size = settings.plain_size + turned;
  const auto normalized = [&](const Value& y, std::string_view name) {
    return rms_norm(y, d.weight(name, {y.shape().back().factor}), settings.epsilon);
  };
  Value queries;
  if (settings.query_rank == 0) {
    queries = d.linear(x, "blk.#.attn_q", settings.heads * size);
  } else {
    const Value narrow = d.linear(x, "blk.#.attn_q_a", settings.query_rank);
    queries = d.linear(normalized(narrow, "blk.#.attn_q_a_norm.weight"), "blk.#.attn_q_b",
                       settings.heads * size);
  }
  queries = split_heads(queries, size);
  const std::vector<Value> projected =
      d.linear_parts(x, "blk.#.attn_kv_a_mqa", {{"", settings.rank}, {"", turned}});
  const Value latent = normalized(projected[0], "blk.#.attn_kv_a_norm.weight");
  const Value keys = concat(
      {split_heads(latent, settings.rank), d.rotate(split_heads(projected[1], turned), rope)}, 2);
  Caches::KeysAndValues& cache = d.caches.store(d.layer, keys, {}, 0);
  cache.values = slice(cache.keys, 3, 0, settings.rank);

  const HeadMatrices matrices = head_matrices(d, settings);
  const double longer = rope.settings.attention_factor;
  const Value turned_queries = d.rotate(slice(queries, 2, settings.plain_size, turned), rope);
  queries = concat({by_head(slice(queries, 2, 0, settings.plain_size), matrices.into_latent),
                    longer != 1 ? turned_queries * (longer * longer) : turned_queries},
                   2);
  const Value mixed =
      d.caches.attend(queries, cache, {.scale = settings.score_factor / std::sqrt(size)});
  return d.linear(join_heads(by_head(split_heads(mixed, settings.rank), matrices.out_of_latent)),
                  "blk.#.attn_output", d.model.width);
}

}  // namespace tenon::models
