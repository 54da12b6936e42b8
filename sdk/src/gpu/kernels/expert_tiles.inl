// INDEXED_MATMUL of sorted rows, in f32. A cube keeps a step of its tile's rows in shared memory.
// Each unit decodes the weights of two columns in its registers, and multiplies them by every row.
// It fetches a piece while it works on the one before.

#define UNIT_COLUMNS 2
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
TN_INLINE void add_run(TN_PARAMETERS int rows, int run, float weights[UNIT_COLUMNS * 16],
                       TN_INOUT float sums[TILE_ROWS * UNIT_COLUMNS]) {
  TN_UNROLL for (int band = 0; band < TILE_ROWS; band += BAND_ROWS) {
    if (band < rows) {
      TN_UNROLL for (int item = 0; item < BAND_ROWS * 4; ++item) {
        const int place = band + item % BAND_ROWS;
        const int quad = item / BAND_ROWS;
        const tn_words4 left = tn_shared.left[place * STEP_QUADS + run * 4 + quad];
        TN_UNROLL for (int c = 0; c < UNIT_COLUMNS; ++c) {
          float sum = sums[place * UNIT_COLUMNS + c];
          sum += tn_from_bits(left.x) * weights[c * 16 + quad * 4];
          sum += tn_from_bits(left.y) * weights[c * 16 + quad * 4 + 1];
          sum += tn_from_bits(left.z) * weights[c * 16 + quad * 4 + 2];
          sum += tn_from_bits(left.w) * weights[c * 16 + quad * 4 + 3];
          sums[place * UNIT_COLUMNS + c] = sum;
        }
      }
    }
  }
}

// Adds the pieces of one step. `next` holds the first of them, and then that of the next step.
TN_INLINE void add_step(TN_PARAMETERS ExpertTile tile, int step, int columns[UNIT_COLUMNS],
                        TN_INOUT PieceWords next[UNIT_COLUMNS],
                        TN_INOUT float sums[TILE_ROWS * UNIT_COLUMNS]) {
  const int end = tn_min((step + 1) * STEP_PIECES, a.pieces);
  for (int piece = step * STEP_PIECES; piece < end; ++piece) {
    PieceWords got[UNIT_COLUMNS];
    TN_UNROLL for (int c = 0; c < UNIT_COLUMNS; ++c) {
      got[c] = next[c];
      next[c] = fetch_piece(TN_ARGUMENTS tile.expert, columns[c], tn_min(piece + 1, a.pieces - 1));
    }
    TN_UNROLL for (int part = 0; part < PARTS; ++part) {
      float weights[UNIT_COLUMNS * 16];
      TN_UNROLL for (int c = 0; c < UNIT_COLUMNS; ++c) {
        float levels[16];
        const Affine affine =
            unpack_levels(TN_ARGUMENTS tile.expert, columns[c], got[c], piece, part, levels);
        TN_UNROLL for (int i = 0; i < 16; ++i) {
          weights[c * 16 + i] = affine.scale * levels[i] + affine.minimum;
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
  const int first = tile.column_tile * UNIT_COLUMNS * UNITS + unit;
  // A column past the last repeats that.
  int columns[UNIT_COLUMNS];
  PieceWords next[UNIT_COLUMNS];
  TN_UNROLL for (int c = 0; c < UNIT_COLUMNS; ++c) {
    columns[c] = tn_min(first + c * UNITS, a.columns - 1);
    next[c] = tn_no_words();
    if (steps > 0) {
      next[c] = fetch_piece(TN_ARGUMENTS tile.expert, columns[c], 0);
    }
  }
  float sums[TILE_ROWS * UNIT_COLUMNS];
  TN_UNROLL for (int i = 0; i < TILE_ROWS * UNIT_COLUMNS; ++i) { sums[i] = 0.0f; }

  for (int step = 0; step < steps; ++step) {
    keep_left(TN_ARGUMENTS tile, step, unit);
    tn_meet();
    add_step(TN_ARGUMENTS tile, step, columns, next, sums);
    tn_meet();
  }

  TN_UNROLL for (int place = 0; place < TILE_ROWS; ++place) {
    if (place < tile.rows) {
      const int row = row_at(TN_ARGUMENTS tile, place);
      TN_UNROLL for (int c = 0; c < UNIT_COLUMNS; ++c) {
        if (first + c * UNITS < a.columns) {
          store_result(TN_ARGUMENTS row, first + c * UNITS, sums[place * UNIT_COLUMNS + c]);
        }
      }
    }
  }
}

#include "each_unit"
