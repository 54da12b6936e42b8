// A matmul of many rows, with nothing rounded.
//
// A work-group steps along the depth by two runs of RUN terms, which it keeps in local memory with
// the depth outermost. Work-items fetch the next step into registers while they multiply this one.
// A work-item has WORK_ITEM_ROWS rows, in fours, by both sides of four jobs.
#include "tile.cl"

#define STEP (2 * RUN)
#define ACROSS (TILE_JOBS / 4)
#define DOWN (TILE_ROWS / WORK_ITEM_ROWS)
#define LEFT_FETCHES ((2 * TILE_ROWS + WORK_GROUP_SIZE - 1) / WORK_GROUP_SIZE)
#define WEIGHT_FETCHES ((2 * SLOTS + WORK_GROUP_SIZE - 1) / WORK_GROUP_SIZE)

#define VECTOR(type) JOINED(type, 4)
typedef VECTOR(tn_term) Terms;

// Item i of a side that has `count` rows is run i / count of row i % count.
TN_INLINE void keep_run(local Terms* side, int count, int item, const tn_term values[RUN]) {
  if (item < 2 * count) {
    FOR_EACH(i, RUN) {
      ((local tn_term*)side)[(item / count * RUN + i) * count + item % count] = values[i];
    }
  }
}

KERNEL tenon_matmul_tiled(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local Terms left[STEP * TILE_ROWS / 4];
  local Terms weights[STEP * SLOTS / 4];
  const Tile tile = own_tile(a);
  const int across = local_id() % ACROSS;
  const int down = local_id() / ACROSS;

  Terms sums[WORK_ITEM_ROWS][2];
  FOR_EACH(row, WORK_ITEM_ROWS) { sums[row][0] = sums[row][1] = 0; }
  const tn_index steps = (a.depth + STEP - 1) / STEP;
  const tn_index begin = STEP * first_step(a, tile.split, steps);
  const tn_index end = STEP * first_step(a, tile.split + 1, steps);
  tn_index start = begin;
  do {
    tn_term next_left[LEFT_FETCHES][RUN];
    tn_term next_weights[WEIGHT_FETCHES][RUN];
    FOR_EACH(fetch, LEFT_FETCHES) {
      const int item = (local_id() + fetch * WORK_GROUP_SIZE) % (2 * TILE_ROWS);
      load_left(a, tile.batch, tn_min(tile.first_row + item % TILE_ROWS, a.rows - 1),
                start + item / TILE_ROWS * RUN, next_left[fetch]);
    }
    FOR_EACH(fetch, WEIGHT_FETCHES) {
      const int item = (local_id() + fetch * WORK_GROUP_SIZE) % (2 * SLOTS);
      const tn_index k = start + item / SLOTS * RUN;
      FOR_EACH(i, RUN) { next_weights[fetch][i] = 0; }
      if (k < a.depth) {
        load_weights(a, tile.projection, item / TILE_JOBS % 2, tile.batch,
                     tile.first_job + item % TILE_JOBS, k, next_weights[fetch]);
      }
    }
    if (start > begin) {
      UNROLL_ON_GPU for (int k = 0; k < STEP; ++k) {
        const Terms first = weights[k * (SLOTS / 4) + across];
        const Terms second = weights[k * (SLOTS / 4) + ACROSS + across];
        FOR_EACH(four, WORK_ITEM_ROWS / 4) {
          const Terms rows = left[k * (TILE_ROWS / 4) + four * DOWN + down];
          const tn_term terms[4] = {rows.x, rows.y, rows.z, rows.w};
          FOR_EACH(i, 4) {
            sums[4 * four + i][0] += terms[i] * first;
            sums[4 * four + i][1] += terms[i] * second;
          }
        }
      }
    }
    meet();
    FOR_EACH(fetch, LEFT_FETCHES) {
      keep_run(left, TILE_ROWS, local_id() + fetch * WORK_GROUP_SIZE, next_left[fetch]);
    }
    FOR_EACH(fetch, WEIGHT_FETCHES) {
      keep_run(weights, SLOTS, local_id() + fetch * WORK_GROUP_SIZE, next_weights[fetch]);
    }
    meet();
    start += STEP;
  } while (start <= end);

  // The sums stay in registers only if no loop indexes them, and the epilogue is too long to
  // unroll.
  tn_term results[2][WORK_ITEM_ROWS * 4];
  FOR_EACH(row, WORK_ITEM_ROWS) {
    vstore4(sums[row][0], row, results[0]);
    vstore4(sums[row][1], row, results[1]);
  }
#pragma unroll 1
  for (int i = 0; i < WORK_ITEM_ROWS * 4; ++i) {
    finish_in_tile(a, tile, (i / 16 * DOWN + down) * 4 + i / 4 % 4, across * 4 + i % 4,
                   results[0][i], results[1][i]);
  }
}
