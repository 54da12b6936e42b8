// A matmul of many rows on tensor cores, whose left side narrow_rows has made.
//
// A cube steps along the depth by 32 terms, through two buffers in local memory: units fetch a
// step, multiply the one before, and then keep what they fetched. A plane has PLANE_ROWS rows by
// both sides of 16 jobs.
#include "tile.cl"

#define ACROSS (TILE_JOBS / 16)
#define PLANE_ROWS (TILE_ROWS * ACROSS * 32 / UNITS)
#define LEFT_FETCHES ((4 * TILE_ROWS + UNITS - 1) / UNITS)
#define WEIGHT_FETCHES (2 * SLOTS / UNITS)
#define BLOCKS (PLANE_ROWS / 16)

KERNEL tenon_matmul_matrix(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local uint4 left[2][4 * TILE_ROWS];
  local uint4 weights[2][4 * SLOTS];
  const Tile tile = own_tile(a);
  const int plane_row = unit_number() / 32 / ACROSS * PLANE_ROWS;
  const int plane_job = unit_number() / 32 % ACROSS * 16;

  // For each 16 rows: two eights of jobs on side 0, and the same on side 1.
  float sums[BLOCKS][4][4];
  FOR_EACH(i, BLOCKS * 16) { sums[i / 16][i / 4 % 4][i % 4] = 0.0f; }
  tn_index start = 0;
  do {
    uint4 next_left[LEFT_FETCHES];
    FOR_EACH(fetch, LEFT_FETCHES) {
      const int item = (unit_number() + fetch * UNITS) % (4 * TILE_ROWS);
      const tn_index row = tile.batch * a.rows + at_most(tile.first_row + item / 4, a.rows - 1);
      const long first = (long)row * a.pitch + at_most(start, a.pitch - 32);
      next_left[fetch] = tn_load_words4(a.narrowed + 2 * first + 16 * (item % 4));
    }
    // Weights are decoded after the products, which hides the wait for them.
    Fetched next_weights[WEIGHT_FETCHES];
    FOR_EACH(fetch, WEIGHT_FETCHES) {
      const int item = unit_number() + fetch * UNITS;
      next_weights[fetch] = fetch_weights(a, tile.projection, item / 2 / TILE_JOBS, tile.batch,
                                          tile.first_job + item / 2 % TILE_JOBS,
                                          at_most(start, a.pitch - 32), item % 2);
    }

    const int buffer = (int)(start / 32 % 2);
    if (start > 0) {
      Fragment right[4];
      FOR_EACH(i, 4) {
        right[i] =
            load_fragment(&weights[1 - buffer][4 * (i / 2 * TILE_JOBS + plane_job + i % 2 * 8)]);
      }
      FOR_EACH(block, BLOCKS) {
        const Fragment upper = load_fragment(&left[1 - buffer][4 * (plane_row + 16 * block)]);
        const Fragment lower = load_fragment(&left[1 - buffer][4 * (plane_row + 16 * block + 8)]);
        FOR_EACH(i, 4) { multiply_fragments(sums[block][i], upper, lower, right[i]); }
      }
    }

    FOR_EACH(fetch, LEFT_FETCHES) {
      if (unit_number() + fetch * UNITS < 4 * TILE_ROWS) {
        left[buffer][unit_number() + fetch * UNITS] = next_left[fetch];
      }
    }
    FOR_EACH(fetch, WEIGHT_FETCHES) {
      keep_weights(next_weights[fetch], &weights[buffer][2 * (unit_number() + fetch * UNITS)]);
    }
    meet();
    start += 32;
  } while (start <= a.pitch);

  // The sums stay in registers only if no loop indexes them, and the epilogue is too long to
  // unroll.
  float results[2][BLOCKS * 8];
  FOR_EACH(i, BLOCKS * 8) {
    results[0][i] = sums[i / 8][i / 4 % 2][i % 4];
    results[1][i] = sums[i / 8][2 + i / 4 % 2][i % 4];
  }
  const int lane = unit_number() % 32;
#pragma unroll 1
  for (int i = 0; i < BLOCKS * 8; ++i) {
    const int row = plane_row + i / 8 * 16 + i / 2 % 2 * 8 + lane / 4;
    const float factor =
        ((global float*)
             a.row_factors)[tile.batch * a.rows + at_most(tile.first_row + row, a.rows - 1)];
    finish_in_tile(a, tile, row, plane_job + i / 4 % 2 * 8 + lane % 4 * 2 + i % 2,
                   results[0][i] * factor, results[1][i] * factor);
  }
}
