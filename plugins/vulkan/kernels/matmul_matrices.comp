// MATMUL of many rows on cooperative matrices.
//
// A cube computes TILE_ROWS by TILE_COLUMNS, TILE_DEPTH terms at a time, and fetches the next terms
// while it multiplies those in shared memory. Its planes stand ACROSS wide, and each keeps a block
// of matrices. Columns 2j and 2j + 1 are the sides of job j. halve_rows has made the left side.
//
// Weights become f16 under a power of two that suits those of any trained model. A cube watches the
// peak of each column as it goes, and if one does not fit, it starts again with fitting powers.
#include "halves.glsl"
#include "matrices.glsl"
#include "teams.glsl"

const int kDown = UNITS / PLANE / ACROSS;
const int kMatrixRows = TILE_ROWS / kDown / M;
const int kMatrixColumns = TILE_COLUMNS / ACROSS / N;
const int kOctets = TILE_DEPTH / 8;
const int kStride = kOctets + 1;  // odd, so that rows start in different banks
const int kRuns = TILE_DEPTH / 16;
const int kLeftLoads = (TILE_ROWS * kOctets + UNITS - 1) / UNITS;
const int kRightLoads = (TILE_COLUMNS * kRuns + UNITS - 1) / UNITS;
const int kUsualExponent = 10;

shared uvec4 left_tile[TILE_ROWS * kStride];
shared uvec4 right_tile[TILE_COLUMNS * kStride];
shared float results[UNITS / PLANE * M * N];
shared uint column_peaks[TILE_COLUMNS];
shared int column_exponents[TILE_COLUMNS];
shared float column_factors[TILE_COLUMNS];
shared uint starts_again;

layout(buffer_reference, std430, buffer_reference_align = 16) readonly buffer Octets {
  uvec4 at[];
};

tn_address left_rows[kLeftLoads];
Row weights[kRightLoads];
int exponents[kRightLoads];
float peaks[kRightLoads];
uvec4 next_left[kLeftLoads];
Fetched next_right[kRightLoads];
SumMatrix sums[kMatrixRows][kMatrixColumns];

int column_of(int load) { return (unit_number() + load * UNITS) / kRuns; }

void fetch_tiles(int start) {
  int octet = start / 8 + unit_number() % kOctets;
  [[unroll]] for (int i = 0; i < kLeftLoads; ++i) {
    next_left[i] = uvec4(0u);
    if (octet * 8 < int(a.depth)) {
      next_left[i] = Octets(left_rows[i]).at[octet];
    }
  }
  [[unroll]] for (int i = 0; i < kRightLoads; ++i) {
    next_right[i] = fetch_run(weights[i], start / 16 + unit_number() % kRuns);
  }
}

uvec2 rounded_quad(const int load, int run, int quad) {
  bool fits = fits_halves(weights[load].format);
  vec4 values = run_quad(weights[load], next_right[load], run, quad,
                         fits ? 1.0 : power_of_two(exponents[load]));
  peaks[load] = fits ? 0.0 : peak_with(peaks[load], values);
  return to_halves(values);
}

void keep_tiles(int start) {
  [[unroll]] for (int i = 0; i < kLeftLoads; ++i) {
    int row = (unit_number() + i * UNITS) / kOctets;
    if (row < TILE_ROWS) {
      left_tile[row * kStride + unit_number() % kOctets] = next_left[i];
    }
  }
  int run = unit_number() % kRuns;
  [[unroll]] for (int i = 0; i < kRightLoads; ++i) {
    if (column_of(i) < TILE_COLUMNS) {
      int place = column_of(i) * kStride + 2 * run;
#if FORMATS == 1 << FORMAT_F16
      right_tile[place] = next_right[i].pieces[0].codes;
      right_tile[place + 1] = next_right[i].pieces[1].codes;
#else
      uvec2 earlier = uvec2(0u);
      EACH_QUAD for (int quad = 0; quad < 4; ++quad) {
        uvec2 rounded = rounded_quad(i, start / 16 + run, quad);
        if ((quad & 1) != 0) {
          right_tile[place + quad / 2] = uvec4(earlier, rounded);
        }
        earlier = rounded;
      }
#endif
    }
  }
}

void multiply_tiles(ivec2 corner) {
  [[unroll]] for (int octet = 0; octet < kOctets; octet += K / 8) {
    RightMatrix right[kMatrixColumns];
    [[unroll]] for (int column = 0; column < kMatrixColumns; ++column) {
      coopMatLoad(right[column], right_tile, (corner.x + column * N) * kStride + octet, kStride,
                  BY_COLUMNS);
    }
    [[unroll]] for (int row = 0; row < kMatrixRows; ++row) {
      LeftMatrix left;
      coopMatLoad(left, left_tile, (corner.y + row * M) * kStride + octet, kStride, BY_ROWS);
      [[unroll]] for (int column = 0; column < kMatrixColumns; ++column) {
        sums[row][column] = coopMatMulAdd(left, right[column], sums[row][column]);
      }
    }
  }
}

void accumulate(ivec2 corner) {
  [[unroll]] for (int i = 0; i < kMatrixRows * kMatrixColumns; ++i) {
    sums[i / kMatrixColumns][i % kMatrixColumns] = SumMatrix(0.0);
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
    if (start >= 0) {
      multiply_tiles(corner);
    }
    barrier();
  }
}

// Gives each column whose peak did not fit another exponent. True if there was one.
bool refit() {
  [[unroll]] for (int i = 0; i < kRightLoads; ++i) {
    atomicMax(column_peaks[column_of(i) % TILE_COLUMNS], floatBitsToUint(peaks[i]));
  }
  barrier();
  [[unroll]] for (int i = 0; i < kRightLoads; ++i) {
    float peak = uintBitsToFloat(column_peaks[column_of(i) % TILE_COLUMNS]);
    if (peak > 65504.0 || (peak < 1.0 && peak > 0.0 && !never_underflows(weights[i].format))) {
      exponents[i] =
          min(exponents[i] + exponent_for(peak), 126) - (peak > 3e38 ? kUsualExponent : 0);
      atomicOr(starts_again, 1u);
    }
  }
  barrier();
  return starts_again != 0u;
}

void main() {
  tn_index cube = tn_index(cube_number());
  tn_index row_tiles = (a.rows + TILE_ROWS - 1) / TILE_ROWS;
  tn_index tile = cube / row_tiles % a.tiles;
  tn_index first_row = cube % row_tiles * TILE_ROWS;
  tn_index batch = cube / row_tiles / a.tiles;
  int projection = projection_of(tile);
  [[unroll]] for (int i = 0; i < kLeftLoads; ++i) {
    tn_index row = min(first_row + (unit_number() + i * UNITS) / kOctets, a.rows - 1);
    left_rows[i] = a.halves + int64_t(batch * a.rows + row) * a.stride * 2;
  }
  [[unroll]] for (int i = 0; i < kRightLoads; ++i) {
    weights[i] =
        weight_row(projection, column_of(i) % 2, batch, first_job(tile) + column_of(i) / 2);
    exponents[i] = fits_halves(weights[i].format) ? 0 : kUsualExponent;
    peaks[i] = 0.0;
  }
  for (int column = unit_number(); column < TILE_COLUMNS; column += UNITS) {
    column_peaks[column] = 0u;
  }
  if (unit_number() == 0) {
    starts_again = 0u;
  }

  int plane = int(gl_SubgroupID);
  ivec2 corner = ivec2(plane % ACROSS * kMatrixColumns * N, plane / ACROSS * kMatrixRows * M);
  [[dont_unroll]] for (int attempt = 0; attempt < 2; ++attempt) {
    accumulate(corner);
    if (attempt == 1 || !refit()) {
      break;
    }
  }
  [[unroll]] for (int i = 0; i < kRightLoads; ++i) {
    if (column_of(i) < TILE_COLUMNS && unit_number() % kRuns == 0) {
      column_exponents[column_of(i)] = exponents[i];
      column_factors[column_of(i)] = weights[i].factor;
    }
  }
  barrier();

  // The epilogue is compiled once, and so the matrices are picked rather than indexed.
  [[dont_unroll]] for (int own = 0; own < kMatrixRows * kMatrixColumns; ++own) {
    [[unroll]] for (int i = 0; i < kMatrixRows * kMatrixColumns; ++i) {
      if (i == own) {
        coopMatStore(sums[i / kMatrixColumns][i % kMatrixColumns], results, plane * M * N, N,
                     BY_ROWS);
      }
    }
    plane_barrier();
    for (int item = 2 * int(gl_SubgroupInvocationID); item < M * N; item += 2 * PLANE) {
      int column = corner.x + own % kMatrixColumns * N + item % N;
      tn_index row = first_row + corner.y + own / kMatrixColumns * M + item / N;
      tn_index job = first_job(tile) + column / 2;
      if (row < a.rows && job < jobs_of(projection)) {
        int row_exponent = int(tn_load_bits32(a.exponents + int64_t(batch * a.rows + row) * 4));
        vec2 pair;
        [[unroll]] for (int side = 0; side < 2; ++side) {
          int undone = -row_exponent - column_exponents[column + side];
          precise float sum = results[plane * M * N + item + side] * power_of_two(undone / 2) *
                              column_factors[column + side] * power_of_two(undone - undone / 2);
          pair[side] = sum;
        }
        finish_job(projection, batch, row, job, pair.x, pair.y);
      }
    }
    plane_barrier();
  }
}
