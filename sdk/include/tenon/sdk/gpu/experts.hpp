// What the kernels of INDEXED_MATMUL share: its sizes, its weights, and its rows sorted by expert.
//
// A *row* is one choice of one token: row r is choice r % CHOICES of token r / CHOICES. As in
// product.hpp, kernels compute *jobs* of two *sides*: the same column of gate and up, or else two
// neighbouring columns. A side is a row of an expert's weights, read in the pieces of weights.hpp.
#pragma once

#include "tenon/sdk/gpu/weights.hpp"

namespace tenon::sdk::gpu {

class IndexedProduct {
 public:
  /// Declines 2^28 rows, experts, columns or values in a row, or more, and a pair whose weights
  /// cannot be read alike.
  IndexedProduct(const Plan& plan, EpilogueForm epilogue);

  bool is_pair() const { return form.anchors.size() == 2; }
  int32_t weights(int side) const { return form.anchors[is_pair() ? side : 0]->inputs[1]; }
  int64_t jobs() const { return is_pair() ? columns : divide_up(columns, 2); }
  /// The runs of 16 weights in a piece: 1 or 2.
  int parts() const { return reader && reader->partner > 0 ? 2 : 1; }
  int64_t pieces() const { return divide_up(depth, int64_t{16} * parts()); }
  /// Whether its weights are many enough to repay the compiling of a search.
  bool repays_tuning() const { return columns * depth >= 1 << 17; }

  EpilogueForm form;
  int32_t left;
  int32_t indices;
  int64_t choices;
  int64_t experts;
  int64_t columns;
  int64_t depth;
  LaunchInteger rows;
  int64_t most_rows;
  /// Empty for weights that are loaded as floats.
  std::optional<WeightReader> reader;
};

/// Defines CHOICES, the macros PARTS and HAS_MINIMA, the ints a.rows, a.experts, a.jobs, a.depth
/// and a.pieces, and these. Their numbers are ints.
///
///   int expert_of(row)                       a.experts for an index out of range
///   int run_of(piece, part)                  has no TN_PARAMETERS
///   PieceWords fetch_piece(expert, job, side, piece)
///   Affine unpack_levels(expert, job, side, PieceWords got, piece, part, float levels[16])
///   void finish_job(row, job, float first, float second)      runs the form's MAP, and stores
///
/// A weight is its level times the Affine's `scale`, plus its `minimum`. A job past the last reads
/// the last column, and finish_job skips it.
void define_experts(Source& source, const IndexedProduct& product);

/// Defines `void load_left(int row, int k, float values[width])`. Past the depth it gives zeros.
void define_load_left(Source& source, const IndexedProduct& product, int width);

/// Adds the dispatch that sorts the rows by expert, and cuts each expert's rows into *tiles*.
class SortedRows {
 public:
  SortedRows(Plan& plan, const IndexedProduct& product, int64_t tile_rows);

  /// Defines TILE_ROWS and the file "expert_tile", for a kernel that has a cube for each tile of
  /// rows and of so many jobs. Returns the number of its cubes.
  LaunchInteger define(Source& source, const IndexedProduct& product, int64_t tile_jobs) const;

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
