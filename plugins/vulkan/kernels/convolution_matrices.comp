// CONVOLUTION of f16 on cooperative matrices. The workgroup keeps two steps of its tile's windows
// and filters in shared memory: it multiplies one while the next is fetched. Its subgroups stand
// ACROSS abreast, and each sums a part of the tile.
#include "lane_groups.glsl"
#include "matrices.glsl"

const int kOctets = STEP_DEPTH / 8;
const int kStride = kOctets + 1;  // odd, so that lines start in different banks
const int kStage = (TILE_ROWS + TILE_FILTERS) * kStride;
const int kLinesAtOnce = WORKGROUP_SIZE / kOctets;
const int kRowLines = (TILE_ROWS + kLinesAtOnce - 1) / kLinesAtOnce;
const int kFilterLines = (TILE_FILTERS + kLinesAtOnce - 1) / kLinesAtOnce;
const int kOwnRows = TILE_ROWS / (SUBGROUPS / ACROSS);
const int kOwnFilters = TILE_FILTERS / ACROSS;
const int kDown = kOwnRows / M;
const int kAcross = kOwnFilters / N;
const int kSumStride = kOwnFilters / 4 + 1;
const int kRunsInRow = kOwnFilters / RUN_WIDTH;
const int kRuns = (M * kRunsInRow + SUBGROUP_SIZE - 1) / SUBGROUP_SIZE;
// The runs of an invocation whose loads are under way together.
const int kTogether = kRuns < 2 ? kRuns : 2;

// Two stages, and in the end M rows of sums for each subgroup.
shared uvec4
    lines[2 * kStage > SUBGROUPS * M * kSumStride ? 2 * kStage : SUBGROUPS * M * kSumStride];

WindowTile tile;
Point corners[kRowLines];
tn_index row_offsets[kRowLines];
tn_index filter_offsets[kFilterLines];
uvec4 fetched[kRowLines + kFilterLines];
SumMatrix sums[kDown][kAcross];

int line_of(int i) { return i * kLinesAtOnce + invocation_id() / kOctets; }
int first_own_row() { return int(gl_SubgroupID) / ACROSS * kOwnRows; }
int first_own_filter() { return int(gl_SubgroupID) % ACROSS * kOwnFilters; }

void fetch_step(int step) {
  int k = step * STEP_DEPTH + invocation_id() % kOctets * 8;
  bool exists = step < tile.end_step && k < a.depth;
  Depth depth = TAPS_Z * TAPS_Y * TAPS_X == 1 ? Depth(0, k) : depth_at(k);
  Point tap = tap_of(depth.tap);
  tn_index distance = offset_of(tap) + depth.channel;
  [[unroll]] for (int i = 0; i < kRowLines; ++i) {
    fetched[i] = uvec4(0u);
    if (exists && is_inside(moved(corners[i], tap))) {
      fetched[i] = tn_load_words4(a.x + 2 * int64_t(row_offsets[i] + distance));
    }
  }
  [[unroll]] for (int i = 0; i < kFilterLines; ++i) {
    fetched[kRowLines + i] = uvec4(0u);
    if (exists) {
      fetched[kRowLines + i] = tn_load_words4(a.weights + 2 * int64_t(filter_offsets[i] + k));
    }
  }
}

void keep_step(int stage) {
  int first = stage + invocation_id() % kOctets;
  [[unroll]] for (int i = 0; i < kRowLines; ++i) {
    if (TILE_ROWS % kLinesAtOnce == 0 || line_of(i) < TILE_ROWS) {
      lines[first + line_of(i) * kStride] = fetched[i];
    }
  }
  [[unroll]] for (int i = 0; i < kFilterLines; ++i) {
    if (TILE_FILTERS % kLinesAtOnce == 0 || line_of(i) < TILE_FILTERS) {
      lines[first + (TILE_ROWS + line_of(i)) * kStride] = fetched[kRowLines + i];
    }
  }
}

void multiply(int stage) {
  [[unroll]] for (int octet = 0; octet < kOctets; octet += K / 8) {
    RightMatrix right[kAcross];
    [[unroll]] for (int i = 0; i < kAcross; ++i) {
      coopMatLoad(right[i], lines,
                  stage + (TILE_ROWS + first_own_filter() + i * N) * kStride + octet, kStride,
                  BY_COLUMNS);
    }
    [[unroll]] for (int down = 0; down < kDown; ++down) {
      LeftMatrix left;
      coopMatLoad(left, lines, stage + (first_own_row() + down * M) * kStride + octet, kStride,
                  BY_ROWS);
      [[unroll]] for (int i = 0; i < kAcross; ++i) {
        sums[down][i] = coopMatMulAdd(left, right[i], sums[down][i]);
      }
    }
  }
}

// Takes M rows of the subgroup's sums from shared memory to their results.
void finish_rows(int start, int first_row) {
  [[dont_unroll]] for (int first = 0; first < kRuns; first += kTogether) {
    Results results[kTogether];
    [[unroll]] for (int i = 0; i < kTogether; ++i) {
      int item =
          min((first + i) * SUBGROUP_SIZE + int(gl_SubgroupInvocationID), M * kRunsInRow - 1);
      int number = item % kRunsInRow * RUN_WIDTH;
      float run[RUN_WIDTH];
      [[unroll]] for (int j = 0; j < RUN_WIDTH; ++j) {
        uvec4 four = lines[start + item / kRunsInRow * kSumStride + number / 4 + j / 4];
        run[j] = uintBitsToFloat(four[(RUN_WIDTH < 4 ? number + j : j) % 4]);
      }
      results[i] =
          results_at(tile, first_row + item / kRunsInRow, first_own_filter() + number, run);
    }
    [[unroll]] for (int i = 0; i < kTogether; ++i) {
      int item = (first + i) * SUBGROUP_SIZE + int(gl_SubgroupInvocationID);
      if (item < M * kRunsInRow) {
        store_at(tile, first_row + item / kRunsInRow,
                 first_own_filter() + item % kRunsInRow * RUN_WIDTH, results[i])
      }
    }
  }
}

void main() {
  tile = tile_of(tn_index(workgroup_id()), STEP_DEPTH);
  [[unroll]] for (int i = 0; i < kRowLines; ++i) {
    corners[i] = corner_of(min(tile.first_row + line_of(i), a.rows - 1));
    row_offsets[i] = offset_of(corners[i]) + tile.group * a.channels;
  }
  [[unroll]] for (int i = 0; i < kFilterLines; ++i) {
    filter_offsets[i] = tile.group * a.group_stride +
                        min(tile.first_filter + line_of(i), a.filters - 1) * a.filter_stride;
  }
  [[unroll]] for (int i = 0; i < kDown * kAcross; ++i) {
    sums[i / kAcross][i % kAcross] = SumMatrix(0.0);
  }
  fetch_step(tile.first_step);
  int stage = 0;
  [[dont_unroll]] for (int step = tile.first_step; step < tile.end_step; ++step) {
    keep_step(stage);
    barrier();
    fetch_step(step + 1);
    multiply(stage);
    stage = kStage - stage;
  }
  barrier();
  int start = int(gl_SubgroupID) * M * kSumStride;
  // The epilogue is compiled once, and so the matrices are picked rather than indexed.
  [[dont_unroll]] for (int down = 0; down < kDown; ++down) {
    [[unroll]] for (int i = 0; i < kDown * kAcross; ++i) {
      if (i / kAcross == down) {
        coopMatStore(sums[i / kAcross][i % kAcross], lines, start + i % kAcross * N / 4, kSumStride,
                     BY_ROWS);
      }
    }
    subgroup_barrier();
    finish_rows(start, first_own_row() + down * M);
    subgroup_barrier();
  }
}
