// CONVOLUTION in f32 or in integers. A cube keeps a step of its square tile's windows and filters
// in shared memory, and each unit sums 4 rows by 4 filters. It fetches a step while it multiplies
// the one before.

#define STEP_DEPTH 16
#define STEP_RUNS (STEP_DEPTH / LOAD_WIDTH)
#define LOADS (16 * STEP_RUNS / TILE_ROWS)  // of a unit, which has 16 sums
#define PITCH (TILE_ROWS + 4)

TN_STRUCT(Shared) {
  tn_term left[STEP_DEPTH * PITCH];
  tn_term right[STEP_DEPTH * PITCH];
};
#include "shared_memory"

// The row, and the filter, of one of a unit's loads.
#define line_of(unit, load) (((load) * UNITS + (unit)) / STEP_RUNS)

TN_INLINE void fetch_step(TN_PARAMETERS WindowTile tile, int step, int unit, Point corners[LOADS],
                          TN_INOUT tn_term fetched[2 * LOADS * LOAD_WIDTH]) {
  const int k = step * STEP_DEPTH + unit % STEP_RUNS * LOAD_WIDTH;
  const Depth depth = depth_at(TN_ARGUMENTS k);
  TN_UNROLL for (int load = 0; load < LOADS; ++load) {
    const Point at = moved(corners[load], tap_of(depth.tap));
    tn_term left[LOAD_WIDTH];
    tn_term right[LOAD_WIDTH];
    TN_UNROLL for (int i = 0; i < LOAD_WIDTH; ++i) {
      left[i] = outside(TN_ARGUMENTS 0);
      right[i] = TN_CAST(tn_term, 0);
    }
    if (k < a.depth) {
      if (is_inside(TN_ARGUMENTS at)) {
        load_x(TN_ARGUMENTS at, tile.group * a.channels + depth.channel, left);
      }
      load_weights(TN_ARGUMENTS tile.group,
                   tn_min(tile.first_filter + line_of(unit, load), a.filters - 1), depth.tap,
                   depth.channel, right);
    }
    TN_UNROLL for (int i = 0; i < LOAD_WIDTH; ++i) {
      fetched[2 * (load * LOAD_WIDTH + i)] = left[i];
      fetched[2 * (load * LOAD_WIDTH + i) + 1] = right[i];
    }
  }
}

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  const WindowTile tile = tile_of(TN_ARGUMENTS cube, STEP_DEPTH);
  const int own_row = unit / (TILE_FILTERS / 4) * 4;
  const int own_filter = unit % (TILE_FILTERS / 4) * 4;
  Point corners[LOADS];
  TN_UNROLL for (int load = 0; load < LOADS; ++load) {
    corners[load] =
        corner_of(TN_ARGUMENTS tn_min(tile.first_row + line_of(unit, load), a.rows - 1));
  }
  tn_term sums[16];
  TN_UNROLL for (int i = 0; i < 16; ++i) { sums[i] = TN_CAST(tn_term, 0); }

  tn_term fetched[2 * LOADS * LOAD_WIDTH];
  fetch_step(TN_ARGUMENTS tile, tile.first_step, unit, corners, fetched);
  for (int step = tile.first_step; step < tile.end_step; ++step) {
    TN_UNROLL for (int i = 0; i < LOADS * LOAD_WIDTH; ++i) {
      const int place =
          (unit % STEP_RUNS * LOAD_WIDTH + i % LOAD_WIDTH) * PITCH + line_of(unit, i / LOAD_WIDTH);
      tn_shared.left[place] = fetched[2 * i];
      tn_shared.right[place] = fetched[2 * i + 1];
    }
    tn_meet();
    fetch_step(TN_ARGUMENTS tile, step + 1, unit, corners, fetched);
    for (int k = 0; k < STEP_DEPTH; ++k) {
      TN_UNROLL for (int i = 0; i < 16; ++i) {
        sums[i] += tn_shared.left[k * PITCH + own_row + i / 4] *
                   tn_shared.right[k * PITCH + own_filter + i % 4];
      }
    }
    tn_meet();
  }

  TN_UNROLL for (int first = 0; first < 16; first += RUN_WIDTH) {
    tn_term run[RUN_WIDTH];
    TN_UNROLL for (int i = 0; i < RUN_WIDTH; ++i) { run[i] = sums[first + i]; }
    const Results results = results_at(tile, own_row + first / 4, own_filter + first % 4, run);
    store_at(tile, own_row + first / 4, own_filter + first % 4, results)
  }
}

#include "each_unit"
