// INDEXED_MATMUL of sorted rows, in f32. A cube keeps a step of its tile's rows in shared memory.
// Each unit decodes the two sides of a job in its registers, and multiplies them by every row.
// It fetches a piece while it works on the one before.

#define STEP_DEPTH 128
#define STEP_PIECES (STEP_DEPTH / 16 / PARTS)
#define STEP_QUADS (STEP_DEPTH / 4)
// A tile's empty places are skipped so many at a time.
#define BAND_ROWS 4

TN_STRUCT(Shared) { tn_words4 left[TILE_ROWS * STEP_QUADS]; };
#include "shared_memory"

TN_INLINE void keep_left(TN_PARAMETERS ExpertTile tile, int step, int unit) {
  const int places = (tile.rows + BAND_ROWS - 1) / BAND_ROWS * BAND_ROWS;
  TN_UNROLL_LOADS(4) for (int item = unit; item < places * STEP_QUADS; item += UNITS) {
    float values[4];
    load_left(TN_ARGUMENTS row_at(TN_ARGUMENTS tile, tn_min(item / STEP_QUADS, tile.rows - 1)),
              step * STEP_DEPTH + item % STEP_QUADS * 4, values);
    tn_words4 quad;
    quad.x = tn_to_bits(values[0]);
    quad.y = tn_to_bits(values[1]);
    quad.z = tn_to_bits(values[2]);
    quad.w = tn_to_bits(values[3]);
    tn_shared.left[item] = quad;
  }
}

// `run` counts from the start of the step.
TN_INLINE void add_run(TN_PARAMETERS int rows, int run, float weights[2 * 16],
                       TN_INOUT float sums[TILE_ROWS * 2]) {
  TN_UNROLL for (int band = 0; band < TILE_ROWS; band += BAND_ROWS) {
    if (band < rows) {
      TN_UNROLL for (int item = 0; item < BAND_ROWS * 4; ++item) {
        const int place = band + item % BAND_ROWS;
        const int quad = item / BAND_ROWS;
        const tn_words4 left = tn_shared.left[place * STEP_QUADS + run * 4 + quad];
        TN_UNROLL for (int side = 0; side < 2; ++side) {
          float sum = sums[place * 2 + side];
          sum += tn_from_bits(left.x) * weights[side * 16 + quad * 4];
          sum += tn_from_bits(left.y) * weights[side * 16 + quad * 4 + 1];
          sum += tn_from_bits(left.z) * weights[side * 16 + quad * 4 + 2];
          sum += tn_from_bits(left.w) * weights[side * 16 + quad * 4 + 3];
          sums[place * 2 + side] = sum;
        }
      }
    }
  }
}

// Adds the pieces of one step. `next` holds the first of them, and then that of the next step.
TN_INLINE void add_step(TN_PARAMETERS ExpertTile tile, int step, int job,
                        TN_INOUT PieceWords next[2], TN_INOUT float sums[TILE_ROWS * 2]) {
  const int end = tn_min((step + 1) * STEP_PIECES, a.pieces);
  for (int piece = step * STEP_PIECES; piece < end; ++piece) {
    PieceWords got[2];
    TN_UNROLL for (int side = 0; side < 2; ++side) {
      got[side] = next[side];
      next[side] =
          fetch_piece(TN_ARGUMENTS tile.expert, job, side, tn_min(piece + 1, a.pieces - 1));
    }
    TN_UNROLL for (int part = 0; part < PARTS; ++part) {
      float weights[2 * 16];
      TN_UNROLL for (int side = 0; side < 2; ++side) {
        float levels[16];
        const Affine affine =
            unpack_levels(TN_ARGUMENTS tile.expert, job, side, got[side], piece, part, levels);
        TN_UNROLL for (int i = 0; i < 16; ++i) {
          weights[side * 16 + i] = affine.scale * levels[i] + affine.minimum;
        }
      }
      add_run(TN_ARGUMENTS tile.rows, run_of(piece, part) % (STEP_DEPTH / 16), weights, sums);
    }
  }
}

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  const ExpertTile tile = tile_of(TN_ARGUMENTS cube);
  const bool multiplies = tile.rows > 0 && tile.expert < a.experts;
  const int steps = multiplies ? (a.pieces + STEP_PIECES - 1) / STEP_PIECES : 0;
  const int job = tile.job_tile * UNITS + unit;
  PieceWords next[2];
  TN_UNROLL for (int side = 0; side < 2; ++side) {
    next[side] = tn_no_words();
    if (steps > 0) {
      next[side] = fetch_piece(TN_ARGUMENTS tile.expert, job, side, 0);
    }
  }
  float sums[TILE_ROWS * 2];
  TN_UNROLL for (int i = 0; i < TILE_ROWS * 2; ++i) { sums[i] = 0.0f; }

  for (int step = 0; step < steps; ++step) {
    keep_left(TN_ARGUMENTS tile, step, unit);
    tn_meet();
    add_step(TN_ARGUMENTS tile, step, job, next, sums);
    tn_meet();
  }

  // The epilogue is compiled once, and so the sums are picked rather than indexed.
  for (int place = 0; place < tile.rows; ++place) {
    float first = 0.0f;
    float second = 0.0f;
    TN_UNROLL for (int i = 0; i < TILE_ROWS; ++i) {
      first = i == place ? sums[2 * i] : first;
      second = i == place ? sums[2 * i + 1] : second;
    }
    finish_job(TN_ARGUMENTS row_at(TN_ARGUMENTS tile, place), job, first, second);
  }
}

#include "each_unit"
