#include "layers/indexer.hpp"

#include <limits>

#include "error.hpp"

namespace tenon::models {
namespace {

/// [sequences, tokens, blocks], for each block of the context, whether it is written or not.
Value block_scores(Decoder& d, const Value& queries, const Value& keys, const Indexer& indexer,
                   const Rope& rope, int64_t blocks) {
  const int64_t size = indexer.head_size;
  const Dim sequences = d.inputs.sequences();
  const Value cached =
      d.caches.store_and_read(text("index keys.", d.layer), keys, blocks * indexer.block);
  const Value pooled = mean(reshape(cached, {-1, indexer.block, size}), 1, true);
  const Value starts = iota(d.graph, blocks) * static_cast<double>(indexer.block);
  const Value turned = d.rotate(d.norm(pooled, "blk.#.indexer.k_norm"), rope,
                                reshape(broadcast(starts, {sequences, blocks}), {-1}));
  const Value products = matmul(reshape(queries, {sequences, -1, size}),
                                transpose(reshape(turned, {sequences, blocks, size})));
  return sum(reshape(maximum(products, 0), {sequences, -1, indexer.heads, blocks}), 2);
}

}  // namespace

Value sparse_mask(Decoder& d, const Value& x, const Indexer& indexer, const Rope& rope) {
  if (indexer.budget % indexer.block != 0 || rope.settings.dimensions > indexer.head_size) {
    refuse(d.model.path, "its indexer needs a budget of whole blocks, and heads that hold the ",
           rope.settings.dimensions, " values that RoPE turns");
  }
  const std::vector<Value> projected =
      d.linear_parts(x, "blk.#.indexer.qk_proj",
                     {{"blk.#.indexer.q_proj", indexer.heads * indexer.head_size},
                      {"blk.#.indexer.k_proj", indexer.head_size}});
  const Value queries =
      d.rotate(d.norm(split_heads(projected[0], indexer.head_size), "blk.#.indexer.q_norm"), rope);
  const int64_t length = d.caches.capacity();
  const int64_t chosen = indexer.budget / indexer.block;
  if (length / indexer.block <= chosen) {
    d.norm(projected[1], "blk.#.indexer.k_norm");  // which checks the tensor
    return {};
  }

  const int64_t blocks = (length + indexer.block - 1) / indexer.block;
  const Value numbers = iota(d.graph, blocks);
  const Value seen = d.inputs.by_sequence(reshape(d.inputs.positions + 1, {-1, 1}));
  const Value whole = numbers < seen / static_cast<double>(indexer.block);
  // No score is negative.
  const Value scores =
      select(whole, block_scores(d, queries, projected[1], indexer, rope, blocks), x.number(-1));
  const TopK best = top_k(scores, chosen);
  const Value least = slice(best.values, 2, chosen - 1, 1);
  const Value wins_tie = equal(scores, least) & (numbers <= slice(best.indices, 2, chosen - 1, 1));
  const Value visible = (scores > least) | wins_tie | ~whole;
  const Value by_block =
      select(visible, scores * 0, x.number(-std::numeric_limits<double>::infinity()));
  const Value by_token =
      gather(by_block, iota(d.graph, length) / static_cast<double>(indexer.block), 2);
  return reshape(by_token, {d.inputs.sequences(), 1, -1, length});
}

}  // namespace tenon::models
