// A matmul of many rows on tensor cores, whose left side narrow_rows has made.
//
// A work-group steps along the depth by 32 terms, through two buffers in local memory: work-items
// fetch a step, multiply the one before, and then keep what they fetched. A sub-group has
// SUB_GROUP_ROWS rows by both sides of 16 jobs.
//
// Quantized weights become f16 under a gain that suits those of any trained model. If a row's do
// not fit, the work-group starts again with gains that do.

#include "tile.cl"

#define ACROSS (TILE_JOBS / 16)
#define SUB_GROUP_ROWS (TILE_ROWS * ACROSS * 32 / WORK_GROUP_SIZE)
#define LEFT_FETCHES ((4 * TILE_ROWS + WORK_GROUP_SIZE - 1) / WORK_GROUP_SIZE)
#define WEIGHT_FETCHES (2 * SLOTS / WORK_GROUP_SIZE)
#define BLOCKS (SUB_GROUP_ROWS / 16)

#define SUB_GROUP_ROW (local_id() / 32 / ACROSS * SUB_GROUP_ROWS)
#define SUB_GROUP_JOB (local_id() / 32 % ACROSS * 16)
#define USUAL_GAIN 256.0f

// For each 16 rows, `sums` has two eights of jobs on side 0, and the same on side 1.
TN_INLINE void accumulate(const Arguments a, Tile tile, local uint4 left[2][4 * TILE_ROWS],
                          local uint4 weights[2][4 * SLOTS], Range ranges[WEIGHT_FETCHES],
                          float sums[BLOCKS][4][4]) {
  FOR_EACH(i, BLOCKS * 16) { sums[i / 16][i / 4 % 4][i % 4] = 0.0f; }
  const tn_index begin = 32 * first_step(a, tile.split, a.pitch / 32);
  const tn_index end = 32 * first_step(a, tile.split + 1, a.pitch / 32);
  tn_index start = begin;
  do {
    uint4 next_left[LEFT_FETCHES];
    FOR_EACH(fetch, LEFT_FETCHES) {
      const int item = (local_id() + fetch * WORK_GROUP_SIZE) % (4 * TILE_ROWS);
      const tn_index row = tile.batch * a.rows + tn_min(tile.first_row + item / 4, a.rows - 1);
      const long first = (long)row * a.pitch + tn_min(start, a.pitch - 32);
      next_left[fetch] = tn_load_words4(a.narrowed + 2 * first + 16 * (item % 4));
    }
    // Weights are decoded after the products, which hides the wait for them.
    Fetched next_weights[WEIGHT_FETCHES];
    FOR_EACH(fetch, WEIGHT_FETCHES) {
      const int item = local_id() + fetch * WORK_GROUP_SIZE;
      next_weights[fetch] = fetch_weights(a, tile.projection, item / 2 / TILE_JOBS, tile.batch,
                                          tile.first_job + item / 2 % TILE_JOBS,
                                          tn_min(start, a.pitch - 32), item % 2, &ranges[fetch]);
    }

    const int buffer = (int)(start / 32 % 2);
    if (start > begin) {
      Fragment right[4];
      FOR_EACH(i, 4) {
        right[i] = load_fragment(
            &weights[1 - buffer][4 * (i / 2 * TILE_JOBS + SUB_GROUP_JOB + i % 2 * 8)]);
      }
      FOR_EACH(block, BLOCKS) {
        const Fragment upper = load_fragment(&left[1 - buffer][4 * (SUB_GROUP_ROW + 16 * block)]);
        const Fragment lower =
            load_fragment(&left[1 - buffer][4 * (SUB_GROUP_ROW + 16 * block + 8)]);
        FOR_EACH(i, 4) { multiply_fragments(sums[block][i], upper, lower, right[i]); }
      }
    }

    FOR_EACH(fetch, LEFT_FETCHES) {
      if (local_id() + fetch * WORK_GROUP_SIZE < 4 * TILE_ROWS) {
        left[buffer][local_id() + fetch * WORK_GROUP_SIZE] = next_left[fetch];
      }
    }
    FOR_EACH(fetch, WEIGHT_FETCHES) {
      keep_weights(next_weights[fetch], &ranges[fetch],
                   &weights[buffer][2 * (local_id() + fetch * WORK_GROUP_SIZE)]);
    }
    meet();
    start += 32;
  } while (start <= end);
}

// Gives each row whose peak did not fit another gain. True if there was one. Two work-items share a
// row.
TN_INLINE bool refit(Range ranges[WEIGHT_FETCHES], local float* peaks, local int* misfits) {
  FOR_EACH(fetch, WEIGHT_FETCHES) {
    peaks[local_id() + fetch * WORK_GROUP_SIZE] = ranges[fetch].peak;
  }
  if (local_id() == 0) {
    *misfits = 0;
  }
  meet();
  FOR_EACH(fetch, WEIGHT_FETCHES) {
    const float peak = fmax(ranges[fetch].peak, peaks[(local_id() ^ 1) + fetch * WORK_GROUP_SIZE]);
    if (peak >= 0x1p7f / USUAL_GAIN || (peak < 0x1p-7f / USUAL_GAIN && peak > 0.0f)) {
      ranges[fetch].gain = as_float(min(260 - (as_int(peak) >> 23), 253) << 23);  // 2^6 / peak
      atomic_or(misfits, 1);
    }
  }
  meet();
  return *misfits != 0;
}

KERNEL tenon_matmul_matrix(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local uint4 left[2][4 * TILE_ROWS];
  local uint4 weights[2][4 * SLOTS];
  local float peaks[2 * SLOTS];
  local float inverse_gains[SLOTS];
  local int misfits;
  const Tile tile = own_tile(a);

  Range ranges[WEIGHT_FETCHES];
  FOR_EACH(fetch, WEIGHT_FETCHES) {
    ranges[fetch].gain = SCALES_WEIGHTS ? USUAL_GAIN : 1.0f;
    ranges[fetch].peak = 0.0f;
  }
  float sums[BLOCKS][4][4];
  int attempts = 0;
#pragma unroll 1
  do {
    accumulate(a, tile, left, weights, ranges, sums);
  } while (SCALES_WEIGHTS && ++attempts == 1 && refit(ranges, peaks, &misfits));
  FOR_EACH(fetch, WEIGHT_FETCHES) {
    if (local_id() % 2 == 0) {
      inverse_gains[(local_id() + fetch * WORK_GROUP_SIZE) / 2] = 1.0f / ranges[fetch].gain;
    }
  }
  meet();

  // The sums stay in registers only if no loop indexes them, and the epilogue is too long to
  // unroll.
  float results[2][BLOCKS * 8];
  FOR_EACH(i, BLOCKS * 8) {
    results[0][i] = sums[i / 8][i / 4 % 2][i % 4];
    results[1][i] = sums[i / 8][2 + i / 4 % 2][i % 4];
  }
  const int lane = local_id() % 32;
#pragma unroll 1
  for (int i = 0; i < BLOCKS * 8; ++i) {
    const int row = SUB_GROUP_ROW + i / 8 * 16 + i / 2 % 2 * 8 + lane / 4;
    const float factor =
        ((global float*)
             a.row_factors)[tile.batch * a.rows + tn_min(tile.first_row + row, a.rows - 1)];
    const int job = SUB_GROUP_JOB + i / 4 % 2 * 8 + lane % 4 * 2 + i % 2;
    finish_in_tile(a, tile, row, job, results[0][i] * inverse_gains[job] * factor,
                   results[1][i] * inverse_gains[TILE_JOBS + job] * factor);
  }
}
