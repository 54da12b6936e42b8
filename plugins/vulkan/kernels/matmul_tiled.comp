// MATMUL of many rows in f32 or i32, with nothing rounded. It needs no feature.
//
// A workgroup computes kTileRows rows by kTileJobs jobs, TILE_DEPTH terms at a time, and fetches
// the next terms while it multiplies those in shared memory. Its invocations stand ACROSS wide.
// Each has INVOCATION_ROWS rows and INVOCATION_JOBS jobs, which lie a whole line of invocations
// apart.
#include "underflow.glsl"

#ifndef Quad
#define Quad vec4
#endif

const int kDown = WORKGROUP_SIZE / ACROSS;
const int kTileRows = kDown * INVOCATION_ROWS;
const int kTileJobs = ACROSS * INVOCATION_JOBS;
const int kQuads = TILE_DEPTH / 4;
const int kRuns = TILE_DEPTH / 16;
const int kLeftLoads = (kTileRows * kQuads + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE;
const int kRightLoads = (2 * kTileJobs * kRuns + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE;

shared Quad left_tile[kQuads][kTileRows + 1];
shared Quad right_tile[kQuads][2 * kTileJobs + 1];  // the first sides, and then the second ones

tn_index batch;
tn_index first_row;
WeightRow weights[kRightLoads];
Quad next_left[kLeftLoads];
Fetched next_right[kRightLoads];

Quad left_quad(int row, int column, const bool first_time) {
  tn_term values[4];
  load_left(batch, min(first_row + row, a.rows - 1), column, values);
  return Quad(values[0], values[1], values[2], values[3]);
}

void fetch_tiles(int start) {
  [[unroll]] for (int i = 0; i < kLeftLoads; ++i) {
    int item = invocation_id() + i * WORKGROUP_SIZE;
    next_left[i] = left_quad(item / kQuads, start + item % kQuads * 4, true);
  }
  [[unroll]] for (int i = 0; i < kRightLoads; ++i) {
    next_right[i] = fetch_run(weights[i], start / 16 + invocation_id() % kRuns);
  }
}

void keep_tiles(int start) {
  [[unroll]] for (int i = 0; i < kLeftLoads; ++i) {
    int item = invocation_id() + i * WORKGROUP_SIZE;
    if (item < kTileRows * kQuads) {
      left_tile[item % kQuads][item / kQuads] = next_left[i];
      watch(next_left[i]);
    }
  }
  int run = invocation_id() % kRuns;
  [[unroll]] for (int i = 0; i < kRightLoads; ++i) {
    int column = (invocation_id() + i * WORKGROUP_SIZE) / kRuns;
    if (column < 2 * kTileJobs) {
      EACH_QUAD for (int quad = 0; quad < 4; ++quad) {
        Quad values =
            run_quad(weights[i], next_right[i], start / 16 + run, quad, weights[i].factor);
        right_tile[run * 4 + quad][column] = values;
        watch(values);
      }
    }
  }
}

void main() {
  tn_index workgroup = tn_index(workgroup_id());
  tn_index row_tiles = (a.rows + kTileRows - 1) / kTileRows;
  tn_index tile = workgroup / row_tiles % a.tiles;
  first_row = workgroup % row_tiles * kTileRows;
  batch = workgroup / row_tiles / a.tiles;
  int projection = projection_of(tile);
  [[unroll]] for (int i = 0; i < kRightLoads; ++i) {
    int column = (invocation_id() + i * WORKGROUP_SIZE) / kRuns;
    weights[i] =
        weight_row(projection, column / kTileJobs % 2, batch, first_job(tile) + column % kTileJobs);
  }

  int x = invocation_id() % ACROSS;
  int y = invocation_id() / ACROSS;
  tn_term sums[INVOCATION_ROWS][2 * INVOCATION_JOBS];
  [[unroll]] for (int i = 0; i < INVOCATION_ROWS * 2 * INVOCATION_JOBS; ++i) {
    sums[i % INVOCATION_ROWS][i / INVOCATION_ROWS] = tn_term(0);
  }
  // The first turn only fetches.
  for (int start = -TILE_DEPTH; start < int(a.depth); start += TILE_DEPTH) {
    if (start >= 0) {
      keep_tiles(start);
    }
    barrier();
    if (start + TILE_DEPTH < int(a.depth)) {
      fetch_tiles(start + TILE_DEPTH);
    }
    [[dont_unroll]] for (int quad = 0; start >= 0 && quad < kQuads; ++quad) {
      Quad right[2 * INVOCATION_JOBS];
      [[unroll]] for (int column = 0; column < 2 * INVOCATION_JOBS; ++column) {
        right[column] = right_tile[quad][x + column * ACROSS];
      }
      [[unroll]] for (int row = 0; row < INVOCATION_ROWS; ++row) {
        Quad left = left_tile[quad][y + row * kDown];
        [[unroll]] for (int column = 0; column < 2 * INVOCATION_JOBS; ++column) {
          [[unroll]] for (int i = 0; i < 4; ++i) {
            sums[row][column] += left[i] * right[column][i];
          }
        }
      }
    }
    barrier();
  }

  bool recomputes = may_have_underflowed();
  // The epilogue is compiled once, and so the sums are picked rather than indexed.
  [[dont_unroll]] for (int own = 0; own < INVOCATION_ROWS * INVOCATION_JOBS; ++own) {
    tn_term first = tn_term(0);
    tn_term second = tn_term(0);
    [[unroll]] for (int i = 0; i < INVOCATION_ROWS * INVOCATION_JOBS; ++i) {
      first = i == own ? sums[i / INVOCATION_JOBS][i % INVOCATION_JOBS] : first;
      second = i == own ? sums[i / INVOCATION_JOBS][INVOCATION_JOBS + i % INVOCATION_JOBS] : second;
    }
    tn_index row = first_row + y + own / INVOCATION_JOBS * kDown;
    tn_index job = first_job(tile) + x + own % INVOCATION_JOBS * ACROSS;
    if (row < a.rows && job < jobs_of(projection)) {
#if CHECKS_UNDERFLOW
      if (recomputes) {
        vec2 pair = recompute_small_sums(vec2(first, second), projection, batch,
                                         int(row - first_row), job, 1.0);
        first = pair.x;
        second = pair.y;
      }
#endif
      finish_job(projection, batch, row, job, first, second);
    }
  }
}
