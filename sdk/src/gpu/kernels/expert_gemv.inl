// INDEXED_MATMUL of few rows, which reads only the chosen experts. A cube has some jobs of one row.
// A lane group shares JOBS of them, and each of its units takes every LANES-th piece, so
// neighbouring units load neighbouring bytes.
#include "lane_sums"

#define SIDES (2 * JOBS)

// Adds a piece of each side of the jobs from `first`.
TN_INLINE void add_piece(TN_PARAMETERS int row, int expert, int first, int piece,
                         TN_INOUT float sums[SIDES]) {
  PieceWords got[SIDES];
  TN_UNROLL for (int s = 0; s < SIDES; ++s) {
    got[s] = fetch_piece(TN_ARGUMENTS expert, first + s / 2, s % 2, piece);
  }
  TN_UNROLL for (int part = 0; part < PARTS; ++part) {
    float left[16];
    load_left(TN_ARGUMENTS row, run_of(piece, part) * 16, left);
#if HAS_MINIMA
    float total = 0.0f;
    TN_UNROLL for (int i = 0; i < 16; ++i) { total += left[i]; }
#endif
    TN_UNROLL for (int s = 0; s < SIDES; ++s) {
      float levels[16];
      const Affine affine =
          unpack_levels(TN_ARGUMENTS expert, first + s / 2, s % 2, got[s], piece, part, levels);
      float sum = 0.0f;
      TN_UNROLL for (int i = 0; i < 16; ++i) { sum += levels[i] * left[i]; }
      sums[s] += affine.scale * sum;
#if HAS_MINIMA
      sums[s] += affine.minimum * total;
#endif
    }
  }
}

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  const int row = TN_CAST(int, tn_quotient(cube, a.job_tiles));
  const int first =
      (TN_CAST(int, tn_modulo(cube, a.job_tiles)) * (UNITS / LANES) + unit / LANES) * JOBS;
  const int expert = expert_of(TN_ARGUMENTS row);
  const int pieces = expert < a.experts && first < a.jobs ? a.pieces : 0;
  float sums[SIDES];
  TN_UNROLL for (int s = 0; s < SIDES; ++s) { sums[s] = 0.0f; }
  for (int piece = unit % LANES; piece < pieces; piece += LANES) {
    add_piece(TN_ARGUMENTS row, expert, first, piece, sums);
  }
  TN_UNROLL for (int s = 0; s < SIDES; ++s) {
    float sum = sums[s];
    TN_SUM_LANES(sum, LANES);
    sums[s] = sum;
  }
  if (unit % LANES == 0) {
    TN_UNROLL for (int job = 0; job < JOBS; ++job) {
      finish_job(TN_ARGUMENTS row, first + job, sums[2 * job], sums[2 * job + 1]);
    }
  }
}

#include "each_unit"
