// MATMUL of many rows on cooperative matrices.
//
// A cube computes TILE_ROWS by TILE_COLUMNS in steps of 64 terms, and fetches the next step while
// it multiplies the one in shared memory. Its planes stand ACROSS wide, and each keeps a block of
// matrices. Columns 2j and 2j + 1 are the sides of job j. halve_rows has made the left side.
//
// Weights become f16 under a power of two that suits those of any trained model. A cube watches the
// peak of each column as it goes, and if one does not fit, it starts again with fitting powers.
#include "halves.glsl"
#include "matrices.glsl"
#include "teams.glsl"

const int kDown = UNITS / PLANE / ACROSS;
const int kMatrixRows = TILE_ROWS / kDown / M;
const int kMatrixColumns = TILE_COLUMNS / ACROSS / N;
const int kDepth = 64;
const int kOctets = kDepth / 8;
const int kStride = kOctets + 1;  // odd, so that rows start in different banks
const int kLeftLoads = (TILE_ROWS * kOctets + UNITS - 1) / UNITS;
const int kRightLoads = (TILE_COLUMNS * kSharers + UNITS - 1) / UNITS;
const int kUsualExponent = 10;

shared uvec4 left_tile[TILE_ROWS * kStride];
shared uvec4 right_tile[TILE_COLUMNS * kStride];
shared float results[UNITS / PLANE * M * N];
shared int row_exponents[TILE_ROWS];
shared uint column_peaks[TILE_COLUMNS];
shared int column_exponents[TILE_COLUMNS];
shared float column_factors[TILE_COLUMNS];
shared uint starts_again;

layout(buffer_reference, std430, buffer_reference_align = 16) readonly buffer Octets {
  uvec4 at[];
};

tn_address left_start;
Row weights[kRightLoads];
int exponents[kRightLoads];
float peaks[kRightLoads];
uvec4 next_left[kLeftLoads];
Share next_right[kRightLoads];
SumMatrix sums[kMatrixRows][kMatrixColumns];

int column_of(int load) { return unit_number() / kSharers + load * (UNITS / kSharers); }
bool has_column(int load) {
  return TILE_COLUMNS * kSharers % UNITS == 0 || column_of(load) < TILE_COLUMNS;
}

// Rows past the last are read too: their sums go nowhere.
void fetch_tiles(int step) {
  tn_address start = left_start + int64_t(step) * int64_t(a.all_rows) * (2 * kDepth);
  [[unroll]] for (int i = 0; i < kLeftLoads; ++i) { next_left[i] = Octets(start).at[i * UNITS]; }
  [[unroll]] for (int i = 0; i < kRightLoads; ++i) {
    next_right[i] = fetch_share(weights[i], step, unit_number() % kSharers);
  }
}

#if FORMATS != 1 << FORMAT_DECODED
// Under the exponent of 1,024 a byte is its own value in f16, so a pair takes two operations.
uvec2 scaled_codes(const int load, int step, int quad) {
  int zero;
  Run run =
      share_run(weights[load], next_right[load], step, unit_number() % kSharers, quad / 4, zero);
  vec2 line = vec2(run.scale, -run.minimum) * power_of_two(exponents[load]);
  peaks[load] = max(peaks[load], abs(line.x) * float(max(zero, 15)) + abs(line.y));
  f16vec2 pairs[2];
  [[unroll]] for (int odd = 0; odd < 2; ++odd) {
    precise f16vec2 codes =
        unpackFloat2x16(run.codes[quad % 4] >> 8 * odd & 0x00ff00ffu | 0x64006400u) -
        float16_t(1024 + zero);
    pairs[odd] = fma(codes, f16vec2(line.x), f16vec2(line.y));
  }
  return uvec2(packFloat2x16(f16vec2(pairs[0].x, pairs[1].x)),
               packFloat2x16(f16vec2(pairs[0].y, pairs[1].y)));
}
#endif

uvec2 rounded_quad(const int load, int step, int quad) {
#if FORMATS != 1 << FORMAT_DECODED
  if (has_scaled_codes(weights[load].format)) {
    return scaled_codes(load, step, quad);
  }
#endif
  bool fits = fits_halves(weights[load].format);
  vec4 values = share_quad(weights[load], next_right[load], step, unit_number() % kSharers, quad,
                           fits ? 1.0 : power_of_two(exponents[load]));
  peaks[load] = fits ? 0.0 : peak_with(peaks[load], values);
  return to_halves(values);
}

void keep_tiles(int step) {
  [[unroll]] for (int i = 0; i < kLeftLoads; ++i) {
    int row = unit_number() / kOctets + i * (UNITS / kOctets);
    if (TILE_ROWS * kOctets % UNITS == 0 || row < TILE_ROWS) {
      left_tile[row * kStride + unit_number() % kOctets] = next_left[i];
    }
  }
  int sharer = unit_number() % kSharers;
  [[unroll]] for (int i = 0; i < kRightLoads; ++i) {
    if (has_column(i)) {
      int place = column_of(i) * kStride;
#if FORMATS == 1 << FORMAT_F16
      right_tile[place + sharer] = next_right[i].pieces[0].codes;
#else
      uvec2 earlier = uvec2(0u);
      EACH_QUAD for (int quad = 0; quad < 16 / kSharers; ++quad) {
        uvec2 rounded = rounded_quad(i, step, quad);
        if ((quad & 1) != 0) {
          right_tile[place + octet_of(weights[i].format, sharer, quad / 2)] =
              uvec4(earlier, rounded);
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
  int steps = (int(a.depth) + kDepth - 1) / kDepth;
  [[dont_unroll]] for (int step = -1; step < steps; ++step) {
    if (step >= 0) {
      keep_tiles(step);
    }
    barrier();
    if (step + 1 < steps) {
      fetch_tiles(step + 1);
    }
    if (step >= 0) {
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
  left_start = a.halves + int64_t(batch * a.rows + first_row) * (2 * kDepth) + 16 * unit_number();
  for (int row = unit_number(); row < TILE_ROWS; row += UNITS) {
    int64_t number = int64_t(batch * a.rows + min(first_row + row, a.rows - 1));
    row_exponents[row] = int(tn_load_bits32(a.exponents + number * 4));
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
    if (has_column(i) && unit_number() % kSharers == 0) {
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
        int row_exponent = row_exponents[int(row - first_row)];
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
