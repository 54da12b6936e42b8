// What the kernels of INDEXED_MATMUL share: its sizes, its weights, and its rows sorted by expert.
//
// A *row* is one choice of one token: row r is choice r % CHOICES of token r / CHOICES. A *column*
// of the result is a row of an expert's weights, and is read in the pieces of weights.hpp.
#pragma once

#include "tenon/sdk/gpu/weights.hpp"

namespace tenon::sdk::gpu {

class IndexedProduct {
 public:
  /// Declines 2^28 rows, experts, columns or values in a row, or more.
  IndexedProduct(const Plan& plan, const Node& node);

  /// The runs of 16 weights in a piece: 1 or 2.
  int parts() const { return reader && reader->partner > 0 ? 2 : 1; }
  int64_t pieces() const { return divide_up(depth, int64_t{16} * parts()); }
  /// Whether its weights are many enough to repay the compiling of a search.
  bool repays_tuning() const { return columns * depth >= 1 << 17; }

  int32_t left;
  int32_t weights;
  int32_t indices;
  int32_t result;
  int64_t choices;
  int64_t experts;
  int64_t columns;
  int64_t depth;
  LaunchInteger rows;
  int64_t most_rows;
  /// Empty for weights that are loaded as floats.
  std::optional<WeightReader> reader;
};

/// Defines CHOICES, the macros PARTS and HAS_MINIMA, the ints a.rows, a.experts, a.columns, a.depth
/// and a.pieces, and these. Their numbers are ints.
///
///   int expert_of(row)                       a.experts for an index out of range
///   int run_of(piece, part)                  has no TN_PARAMETERS
///   PieceWords fetch_piece(expert, column, piece)
///   Affine unpack_levels(expert, column, PieceWords got, piece, part, float levels[16])
///   void store_result(row, column, float value)
///
/// A weight is its level times the Affine's `scale`, plus its `minimum`.
void define_experts(Source& source, const IndexedProduct& product);

/// Adds the dispatch that sorts the rows by expert, and cuts each expert's rows into *tiles*.
class SortedRows {
 public:
  SortedRows(Plan& plan, const IndexedProduct& product, int64_t tile_rows);

  /// Defines TILE_ROWS and the file "expert_tile", for a kernel that has a cube for each tile of
  /// rows and of so many columns. Returns the number of its cubes.
  LaunchInteger define(Source& source, const IndexedProduct& product, int64_t tile_columns) const;

 private:
  int64_t tile_rows_;
  LaunchInteger tiles_;
  Place sorted_;
  Place table_;
};

/// The file "expert_tiles", which multiplies sorted rows in f32.
Strategy expert_tiles_strategy(const Plan& plan, const IndexedProduct& product);
/// The GEMV of the file "expert_gemv" and these strategies for sorted rows: those of them that suit
/// the number of rows, with the best guess first.
Strategies expert_strategies(const Plan& plan, const IndexedProduct& product, Strategies sorted);

}  // namespace tenon::sdk::gpu
