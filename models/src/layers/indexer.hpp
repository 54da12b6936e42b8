// Sparse attention's indexer, which chooses the blocks of earlier tokens that a token attends to.
#pragma once

#include "layers/decoder.hpp"

namespace tenon::models {

struct Indexer {
  int64_t heads = 0;
  int64_t head_size = 0;
  int64_t block = 0;   // tokens that share one key, the mean of theirs
  int64_t budget = 0;  // the tokens of all chosen blocks
};

/// A mask for attention, which leaves a token its best whole blocks and the unfinished last one. It
/// is empty if the context is so short that a token sees all.
Value sparse_mask(Decoder& d, const Value& x, const Indexer& indexer, const Rope& rope);

}  // namespace tenon::models
