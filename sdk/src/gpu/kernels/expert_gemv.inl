// INDEXED_MATMUL of few rows, which reads only the chosen experts. A cube has some columns of one
// row. A lane group shares COLUMNS of them, and each of its units takes every LANES-th piece, so
// neighbouring units load neighbouring bytes.
#include "lane_sums"

// Adds a piece of each of the columns from `first`. One past the last repeats that.
TN_INLINE void add_piece(TN_PARAMETERS int row, int expert, int first, int piece,
                         TN_INOUT float sums[COLUMNS]) {
  PieceWords got[COLUMNS];
  TN_UNROLL for (int c = 0; c < COLUMNS; ++c) {
    got[c] = fetch_piece(TN_ARGUMENTS expert, tn_min(first + c, a.columns - 1), piece);
  }
  TN_UNROLL for (int part = 0; part < PARTS; ++part) {
    float left[16];
    load_left(TN_ARGUMENTS row, run_of(piece, part) * 16, left);
#if HAS_MINIMA
    float total = 0.0f;
    TN_UNROLL for (int i = 0; i < 16; ++i) { total += left[i]; }
#endif
    TN_UNROLL for (int c = 0; c < COLUMNS; ++c) {
      float levels[16];
      const Affine affine = unpack_levels(TN_ARGUMENTS expert, tn_min(first + c, a.columns - 1),
                                          got[c], piece, part, levels);
      float sum = 0.0f;
      TN_UNROLL for (int i = 0; i < 16; ++i) { sum += levels[i] * left[i]; }
      sums[c] += affine.scale * sum;
#if HAS_MINIMA
      sums[c] += affine.minimum * total;
#endif
    }
  }
}

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  const int row = TN_CAST(int, tn_quotient(cube, a.column_tiles));
  const int first =
      (TN_CAST(int, tn_modulo(cube, a.column_tiles)) * (UNITS / LANES) + unit / LANES) * COLUMNS;
  const int expert = expert_of(TN_ARGUMENTS row);
  const int pieces = expert < a.experts && first < a.columns ? a.pieces : 0;
  float sums[COLUMNS];
  TN_UNROLL for (int c = 0; c < COLUMNS; ++c) { sums[c] = 0.0f; }
  for (int piece = unit % LANES; piece < pieces; piece += LANES) {
    add_piece(TN_ARGUMENTS row, expert, first, piece, sums);
  }
  TN_UNROLL for (int c = 0; c < COLUMNS; ++c) {
    float sum = sums[c];
    TN_SUM_LANES(sum, LANES);
    if (unit % LANES == 0 && first + c < a.columns) {
      store_result(TN_ARGUMENTS row, first + c, sum);
    }
  }
}

#include "each_unit"
