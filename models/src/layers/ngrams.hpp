// Embeddings of the last few tokens together, which a hash finds in one large table.
#pragma once

#include "layers/decoder.hpp"

namespace tenon::models {

/// Each length from 2 to that of `multipliers` has as many heads, and each head a part of the
/// table.
struct NgramHash {
  std::vector<int64_t> multipliers;  // for a token, the one before it, and so on
  std::vector<int64_t> first_rows;   // of each head
  std::vector<int64_t> row_counts;
  int64_t end_token = 0;  // no n-gram reaches past one

  /// Refuses, in the name of `file`, a hash that leaves a table of so many rows.
  void require_fit(int64_t table_rows, const std::string& file) const;
};

/// [tokens, heads]. The host computes them, since the hash needs 64 bits and the earlier tokens.
Value ngram_rows(Decoder& d, const NgramHash& hash);

}  // namespace tenon::models
