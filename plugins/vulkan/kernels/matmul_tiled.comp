// MATMUL of many rows in f32 or i32, with nothing rounded. It needs no feature.
//
// A cube computes kTileRows rows by kTileJobs jobs, TILE_DEPTH terms at a time, and fetches the
// next terms while it multiplies those in shared memory. Its units stand ACROSS wide. Each has
// UNIT_ROWS rows and UNIT_JOBS jobs, which lie a whole line of units apart.
#include "teams.glsl"

#ifndef Quad
#define Quad vec4
#endif

const int kDown = UNITS / ACROSS;
const int kTileRows = kDown * UNIT_ROWS;
const int kTileJobs = ACROSS * UNIT_JOBS;
const int kQuads = TILE_DEPTH / 4;
const int kRuns = TILE_DEPTH / 16;
const int kLeftLoads = (kTileRows * kQuads + UNITS - 1) / UNITS;
const int kRightLoads = (2 * kTileJobs * kRuns + UNITS - 1) / UNITS;

shared Quad left_tile[kQuads][kTileRows + 1];
shared Quad right_tile[kQuads][2 * kTileJobs + 1];  // the first sides, and then the second ones

tn_index batch;
tn_index first_row;
Row weights[kRightLoads];
Quad next_left[kLeftLoads];
Fetched next_right[kRightLoads];

void fetch_tiles(int start) {
  [[unroll]] for (int i = 0; i < kLeftLoads; ++i) {
    int item = unit_number() + i * UNITS;
    tn_term values[4];
    load_left(batch, min(first_row + item / kQuads, a.rows - 1), start + item % kQuads * 4, values);
    next_left[i] = Quad(values[0], values[1], values[2], values[3]);
  }
  [[unroll]] for (int i = 0; i < kRightLoads; ++i) {
    next_right[i] = fetch_run(weights[i], start / 16 + unit_number() % kRuns);
  }
}

void keep_tiles(int start) {
  [[unroll]] for (int i = 0; i < kLeftLoads; ++i) {
    int item = unit_number() + i * UNITS;
    if (item < kTileRows * kQuads) {
      left_tile[item % kQuads][item / kQuads] = next_left[i];
    }
  }
  int run = unit_number() % kRuns;
  [[unroll]] for (int i = 0; i < kRightLoads; ++i) {
    int column = (unit_number() + i * UNITS) / kRuns;
    if (column < 2 * kTileJobs) {
      EACH_QUAD for (int quad = 0; quad < 4; ++quad) {
        right_tile[run * 4 + quad][column] =
            run_quad(weights[i], next_right[i], start / 16 + run, quad, weights[i].factor);
      }
    }
  }
}

void main() {
  tn_index cube = tn_index(cube_number());
  tn_index row_tiles = (a.rows + kTileRows - 1) / kTileRows;
  tn_index tile = cube / row_tiles % a.tiles;
  first_row = cube % row_tiles * kTileRows;
  batch = cube / row_tiles / a.tiles;
  int projection = projection_of(tile);
  [[unroll]] for (int i = 0; i < kRightLoads; ++i) {
    int column = (unit_number() + i * UNITS) / kRuns;
    weights[i] =
        weight_row(projection, column / kTileJobs % 2, batch, first_job(tile) + column % kTileJobs);
  }

  int x = unit_number() % ACROSS;
  int y = unit_number() / ACROSS;
  tn_term sums[UNIT_ROWS][2 * UNIT_JOBS];
  [[unroll]] for (int i = 0; i < UNIT_ROWS * 2 * UNIT_JOBS; ++i) {
    sums[i % UNIT_ROWS][i / UNIT_ROWS] = tn_term(0);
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
      Quad right[2 * UNIT_JOBS];
      [[unroll]] for (int column = 0; column < 2 * UNIT_JOBS; ++column) {
        right[column] = right_tile[quad][x + column * ACROSS];
      }
      [[unroll]] for (int row = 0; row < UNIT_ROWS; ++row) {
        Quad left = left_tile[quad][y + row * kDown];
        [[unroll]] for (int column = 0; column < 2 * UNIT_JOBS; ++column) {
          [[unroll]] for (int i = 0; i < 4; ++i) {
            sums[row][column] += left[i] * right[column][i];
          }
        }
      }
    }
    barrier();
  }

  // The epilogue is compiled once, and so the sums are picked rather than indexed.
  [[dont_unroll]] for (int own = 0; own < UNIT_ROWS * UNIT_JOBS; ++own) {
    tn_term first = tn_term(0);
    tn_term second = tn_term(0);
    [[unroll]] for (int i = 0; i < UNIT_ROWS * UNIT_JOBS; ++i) {
      first = i == own ? sums[i / UNIT_JOBS][i % UNIT_JOBS] : first;
      second = i == own ? sums[i / UNIT_JOBS][UNIT_JOBS + i % UNIT_JOBS] : second;
    }
    tn_index row = first_row + y + own / UNIT_JOBS * kDown;
    tn_index job = first_job(tile) + x + own % UNIT_JOBS * ACROSS;
    if (row < a.rows && job < jobs_of(projection)) {
      finish_job(projection, batch, row, job, first, second);
    }
  }
}
