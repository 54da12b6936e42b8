// MATMUL of many rows on cooperative matrices.
//
// A workgroup computes TILE_ROWS by TILE_COLUMNS. Its subgroups stand ACROSS wide, and each keeps a
// block of matrices. Columns 2j and 2j + 1 are the sides of job j. Only the weights pass through
// shared memory: while one step of them is multiplied, the next is decoded and a third is fetched.
// A subgroup reads its left rows itself, and where they are ARRANGED, AHEAD slices before it needs
// them.
//
// With SPLITS_DEPTH, several workgroups each take a part of a tile's steps.
#include "left_blocks.glsl"
#include "weight_tiles.glsl"

const int kDown = WORKGROUP_SIZE / SUBGROUP_SIZE / ACROSS;
const int kMatrixRows = TILE_ROWS / kDown / M;
const int kMatrixColumns = TILE_COLUMNS / ACROSS / N;
const int kSlices = STEP_DEPTH / K;

shared float results[WORKGROUP_SIZE / SUBGROUP_SIZE * M * N];
shared int row_exponents[TILE_ROWS];

layout(buffer_reference, std430, buffer_reference_align = 16) readonly buffer Octets {
  uvec4 at[];
};

int split;
tn_address next_slice;                  // this subgroup's blocks of it
uvec4 left_ahead[AHEAD * kMatrixRows];  // a queue of slices
SumMatrix sums[kMatrixRows][kMatrixColumns];

bool is_arranged() { return ARRANGED != 0 && can_arrange(); }

// Rows past the last, and slices past the depth, are read too: they reach no result.
void fetch_slice() {
  if (is_arranged()) {
    const int kKept = (AHEAD - 1) * kMatrixRows;
    [[unroll]] for (int i = 0; i < kKept; ++i) { left_ahead[i] = left_ahead[i + kMatrixRows]; }
    [[unroll]] for (int row = 0; row < kMatrixRows; ++row) {
      left_ahead[kKept + row] = Octets(next_slice).at[row * kBlockOctets];
    }
  }
  next_slice += a.slice_bytes;
}

LeftMatrix left_matrix(const int row) {
  LeftMatrix left;
  if (is_arranged()) {
    [[unroll]] for (int i = 0; i < 4; ++i) {
      f16vec2 pair = unpackFloat2x16(left_ahead[row][i]);
      left[2 * i] = pair.x;
      left[2 * i + 1] = pair.y;
    }
  } else {
    coopMatLoad(left, Octets(next_slice - AHEAD * a.slice_bytes).at, row * kBlockOctets, K / 8,
                BY_ROWS);
  }
  return left;
}

void multiply_slice(int tile, int first_column, const int slice, int step, int last) {
  RightMatrix right[kMatrixColumns];
  [[unroll]] for (int column = 0; column < kMatrixColumns; ++column) {
    coopMatLoad(right[column], weight_tiles,
                tile * kTileOctets + (first_column + column * N) * kStride + slice * (K / 8),
                kStride, BY_COLUMNS);
  }
  if (slice == 0) {
    keep_weights(min(step + 1, last), 1 - tile);
    fetch_weights(min(step + 2, last));
  }
  [[unroll]] for (int row = 0; row < kMatrixRows; ++row) {
    LeftMatrix left = left_matrix(row);
    [[unroll]] for (int column = 0; column < kMatrixColumns; ++column) {
      sums[row][column] = coopMatMulAdd(left, right[column], sums[row][column]);
    }
  }
  fetch_slice();
}

// The last step stands in for those past it.
void accumulate(tn_address first_slice, int first_column, int first, int last) {
  [[unroll]] for (int i = 0; i < kMatrixRows * kMatrixColumns; ++i) {
    sums[i / kMatrixColumns][i % kMatrixColumns] = SumMatrix(0.0);
  }
  next_slice = first_slice + first * kSlices * a.slice_bytes +
               (is_arranged() ? 16 * gl_SubgroupInvocationID : 0);
  [[unroll]] for (int slice = 0; slice < AHEAD; ++slice) { fetch_slice(); }
  if (last < first) {
    return;
  }
  fetch_weights(first);
  keep_weights(first, first & 1);
  fetch_weights(min(first + 1, last));
  [[dont_unroll]] for (int step = first; step <= last; ++step) {
    barrier();
    int tile = step & 1;
    [[unroll]] for (int slice = 0; slice < kSlices; ++slice) {
      multiply_slice(tile, first_column, slice, step, last);
    }
  }
}

// Finishes the matrix that a subgroup has put in `results`. An invocation takes ROWS_AT_ONCE rows
// of a job.
void finish_matrix(int projection, tn_index batch, tn_index first_row, tn_index tile,
                   ivec2 corner) {
  const int kRowStep = M / ROWS_AT_ONCE;
  int start = int(gl_SubgroupID) * M * N;
  for (int item = 2 * int(gl_SubgroupInvocationID); item < kRowStep * N;
       item += 2 * SUBGROUP_SIZE) {
    int column = corner.x + item % N;
    int row = corner.y + item / N;
    tn_index job = first_job(tile) + column / 2;
    if (first_row + row < a.rows && job < jobs_of(projection)) {
      float terms[2 * ROWS_AT_ONCE];
      [[unroll]] for (int i = 0; i < 2 * ROWS_AT_ONCE; ++i) {
        int undone = -row_exponents[row + i / 2 * kRowStep] - column_exponents[column + i % 2];
        precise float sum = results[start + item + i / 2 * kRowStep * N + i % 2] *
                            power_of_two(undone / 2) * column_factors[column + i % 2] *
                            power_of_two(undone - undone / 2);
        terms[i] = sum;
      }
#if SPLITS_DEPTH
      [[unroll]] for (int i = 0; i < ROWS_AT_ONCE; ++i) {
        if (first_row + row + i * kRowStep < a.rows) {
          finish_split(split, batch, first_row + row + i * kRowStep, tile, column / 2, terms[2 * i],
                       terms[2 * i + 1]);
        }
      }
#else
      finish_rows(projection, batch, first_row + row, kRowStep, job, terms);
#endif
    }
  }
}

void main() {
  tn_index workgroup = tn_index(workgroup_id()) / SPLITS;
  split = int(tn_index(workgroup_id()) % SPLITS);
  tn_index steps = (a.depth + STEP_DEPTH - 1) / STEP_DEPTH;
  int first = int(first_step(split, steps));
  int end = int(first_step(split + 1, steps));
  tn_index row_tiles = (a.rows + TILE_ROWS - 1) / TILE_ROWS;
  tn_index tile = workgroup / row_tiles % a.tiles;
  tn_index first_row = workgroup % row_tiles * TILE_ROWS;
  tn_index batch = workgroup / row_tiles / a.tiles;
  int projection = projection_of(tile);
  for (int row = invocation_id(); row < TILE_ROWS; row += WORKGROUP_SIZE) {
    int64_t number = int64_t(batch * a.rows + min(first_row + row, a.rows - 1));
    row_exponents[row] = int(tn_load_bits32(a.exponents + number * 4));
  }
  begin_weights(projection, batch, first_job(tile));

  int subgroup = int(gl_SubgroupID);
  ivec2 corner = ivec2(subgroup % ACROSS * kMatrixColumns * N, subgroup / ACROSS * kMatrixRows * M);
  tn_address left = a.halves + (batch * a.padded_rows + first_row + corner.y) * (2 * K);
  [[dont_unroll]] for (int attempt = 0; attempt < 2; ++attempt) {
    accumulate(left, corner.x, first, end - 1);
    if (attempt == 1 || !refit()) {
      break;
    }
  }
  end_weights();

  // The epilogue is compiled once, and so the matrices are picked rather than indexed.
  [[dont_unroll]] for (int own = 0; own < kMatrixRows * kMatrixColumns; ++own) {
    [[unroll]] for (int i = 0; i < kMatrixRows * kMatrixColumns; ++i) {
      if (i == own) {
        coopMatStore(sums[i / kMatrixColumns][i % kMatrixColumns], results, subgroup * M * N, N,
                     BY_ROWS);
      }
    }
    subgroup_barrier();
    finish_matrix(projection, batch, first_row, tile,
                  corner + ivec2(own % kMatrixColumns * N, own / kMatrixColumns * M));
    subgroup_barrier();
  }
}
