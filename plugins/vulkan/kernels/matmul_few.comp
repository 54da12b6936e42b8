// MATMUL of one row or a few, which goes as fast as the weights can be read.
//
// A workgroup keeps a slab of ROWS left rows in shared memory. A lane group of LANES invocations
// owns JOBS jobs. In a step each invocation fetches PIECES pieces of each row of weights, before it
// needs any of them and before a slab is made. With BYTES the slab is 16-bit integers under a scale
// for each run, whose high and low bytes go through integer dot products. With LEFT_PASS the
// workgroup computes its one row's MAP and norm for itself. With LEFT_STORES one more workgroup
// only stores what that pass writes, so that no other waits for it.
#include "underflow.glsl"
#if LEFT_PASS
#include "row_statistics.inl"
#endif
#if BYTES
#extension GL_EXT_integer_dot_product : require
#endif

const int kSlabRuns = SLAB / 16;

#if BYTES
shared uvec4 left_codes[ROWS][2][kSlabRuns];  // a code is 256 * high + low
shared vec2 left_scales[ROWS][kSlabRuns];     // the scale, and the sum of the run's values
#else
shared vec4 left_quads[ROWS][4][kSlabRuns + 2];
#endif

// Lanes read every second run, or pairs or fours of runs. This spreads each of those over all
// banks.
int slot_of(int run) { return (run & (kSlabRuns - 1)) ^ ((run >> 3 & 1) * 7); }

tn_index batch;
tn_index first_row;
WeightRow weights[2][JOBS];
float sums[2][JOBS][ROWS];

#if LEFT_PASS
// An RMS norm's scale can wait for the end, which saves a pass over the row.
#define SCALES_LATE (ROW_OP == OP_RMS_NORM)
vec2 statistics = vec2(0.0, 1.0);
float squares = 0.0;
#endif

vec4 left_quad(int row, int column, const bool first_time) {
  vec4 quad = vec4(0.0);
#if LEFT_PASS
  [[unroll]] for (int i = 0; i < 4; i += WIDTH) {
    if (column + i < int(a.depth)) {
      float values[WIDTH];
#if SCALES_LATE
      load_run(batch, column + i, values);
      [[unroll]] for (int j = 0; j < WIDTH; ++j) {
        squares += first_time ? values[j] * values[j] : 0.0;
      }
#endif
      finish_run(batch, column + i, statistics.x, statistics.y, false, values);
      [[unroll]] for (int j = 0; j < WIDTH; ++j) { quad[i + j] = values[j]; }
    }
  }
#else
  if (first_row + row < a.rows) {
    float values[4];
    load_left(batch, first_row + row, column, values);
    quad = vec4(values[0], values[1], values[2], values[3]);
  }
#endif
  watch(quad);
  return quad;
}

#if BYTES
uint low_bytes(uvec4 words) {
  uvec4 bytes = words & 255u;
  return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
}

void keep_run(int row, int run, const bool first_time) {
  const float kRounder = 12582912.0;  // 1.5 * 2^23: a sum with it ends in the rounded integer
  vec4 quads[4];
  uvec4 peaks = floatBitsToUint(vec4(1e-33));  // as bits, so that NaN wins and spoils the scale
  [[unroll]] for (int quad = 0; quad < 4; ++quad) {
    quads[quad] = left_quad(row, run * 16 + quad * 4, first_time);
    peaks = max(peaks, floatBitsToUint(quads[quad]) & 0x7fffffffu);
  }
  const float kTop = 127.0 * 256.0;
  float scale = uintBitsToFloat(max(max(peaks.x, peaks.y), max(peaks.z, peaks.w))) * (1.0 / kTop);
  uvec4 high;
  uvec4 low;
  uint sum = 0u;
  [[unroll]] for (int quad = 0; quad < 4; ++quad) {
    uvec4 bits = floatBitsToUint(quads[quad] * (1.0 / scale) + kRounder);
    high[quad] = low_bytes((bits + 128u) >> 8);
    low[quad] = low_bytes(bits);
    sum += bits.x + bits.y + bits.z + bits.w;
  }
  int total = int(sum - 16u * floatBitsToUint(kRounder));
  left_codes[row][0][slot_of(run)] = high;
  left_codes[row][1][slot_of(run)] = low;
  left_scales[row][slot_of(run)] = vec2(scale, scale * float(total));
}
#endif

// The slab's columns from `start`, of which the steps read `count`.
void make_slab(int start, int count, const bool first_time) {
  const int kValues = BYTES != 0 ? 16 : 4;  // of an item
  int items = count / kValues;
  for (int i = invocation_id(); i < ROWS * items; i += WORKGROUP_SIZE) {
    int row = ROWS > 1 ? i / items : 0;
    int item = start / kValues + i - row * items;
#if BYTES
    keep_run(row, item, first_time);
#else
    left_quads[row][item & 3][slot_of(item >> 2)] = left_quad(row, item * 4, first_time);
#endif
  }
}

void multiply(const int reader, WeightRow of, PieceWords got, int piece,
              inout float results[ROWS]) {
  const int values = piece_values(reader);
  [[unroll]] for (int part = 0; part < max(values / 16, 1); ++part) {
#if BYTES
    int slot = slot_of(run_of(reader, piece, part));
    Codes run = unpack(reader, of, got, piece, part);
    float offset = run.scale * float(run.zero) - run.minimum;
    [[unroll]] for (int row = 0; row < ROWS; ++row) {
      vec2 scales = left_scales[row][slot];
      int total = 0;
      [[unroll]] for (int place = 0; place < 2; ++place) {
        ivec4 left = ivec4(left_codes[row][place][slot]);
        total *= 256;
        [[unroll]] for (int quad = 0; quad < 4; ++quad) {
          total += dotPacked4x8EXT(int(run.words[quad]), left[quad]);
        }
      }
      results[row] += run.scale * float(total) * scales.x;
      if (run.zero != 0 || HAS_MINIMA != 0) {
        results[row] -= offset * scales.y;
      }
    }
#else
    int first = values >= 16 ? run_of(reader, piece, part) * 4 : piece * (values / 4);
    [[unroll]] for (int quad = 0; quad < min(values / 4, 4); ++quad) {
      vec4 right = decode_quad(reader, of, got, piece, part, quad, 1.0);
      watch(right);
      [[unroll]] for (int row = 0; row < ROWS; ++row) {
        vec4 left = left_quads[row][(first + quad) & 3][slot_of(first >> 2)];
        [[unroll]] for (int i = 0; i < 4; ++i) {
          results[row] = fma(left[i], right[i], results[row]);
        }
      }
    }
#endif
  }
}

// The whole depth, for the sides from `first_side` to `last_side`, which have one reader.
void accumulate(const int reader, const int first_side, const int last_side) {
  const int values = piece_values(reader);
  const int step = LANES * PIECES * values;
  int depth = int(a.depth);
  for (int start = 0; start < depth; start += step) {
    int first_piece = start / values + invocation_id() % LANES;
    PieceWords got[PIECES][2][JOBS];
    [[unroll]] for (int i = 0; i < PIECES; ++i) {
      [[unroll]] for (int side = first_side; side <= last_side; ++side) {
        [[unroll]] for (int job = 0; job < JOBS; ++job) {
          got[i][side][job] = fetch(reader, weights[side][job], first_piece + i * LANES);
        }
      }
    }
    if ((start & (SLAB - 1)) == 0) {
      if (start > 0 || first_side > 0) {
        barrier();
      }
      make_slab(start, min(SLAB, (depth - start + step - 1) & -step), first_side == 0);
      barrier();
    }
    [[unroll]] for (int i = 0; i < PIECES; ++i) {
      [[unroll]] for (int side = first_side; side <= last_side; ++side) {
        [[unroll]] for (int job = 0; job < JOBS; ++job) {
          multiply(reader, weights[side][job], got[i][side][job], first_piece + i * LANES,
                   sums[side][job]);
        }
      }
    }
  }
}

#if LEFT_STORES
void store_left() {
  Row made = measured_row(batch, true, invocation_id());
  FOR_OWN_RUNS(column, made, made.end) {
    float values[WIDTH];
    row_results(made, column, true, values);
  }
}
#endif

void main() {
  tn_index workgroup = tn_index(workgroup_id());
  tn_index groups = ROWS > 1 ? (a.rows + ROWS - 1) / ROWS : a.rows;
  tn_index tile = workgroup / groups % (a.tiles + LEFT_STORES);
  first_row = workgroup % groups * ROWS;
  batch = workgroup / groups / (a.tiles + LEFT_STORES);
#if LEFT_STORES
  if (tile == a.tiles) {
    store_left();
    return;
  }
#endif
  int projection = projection_of(tile);
  tn_index own_job = first_job(tile) + invocation_id() / LANES * JOBS;
  [[unroll]] for (int side = 0; side < 2; ++side) {
    [[unroll]] for (int job = 0; job < JOBS; ++job) {
      weights[side][job] = weight_row(projection, side, batch, own_job + job);
      [[unroll]] for (int row = 0; row < ROWS; ++row) { sums[side][job][row] = 0.0; }
    }
  }
#if LEFT_PASS
#if !SCALES_LATE
  Row made = measured_row(batch, true, invocation_id());
  statistics = vec2(made.shift, made.scale);
#endif
#endif

  ACCUMULATE_EACH_READER

  float scale = 1.0;
#if LEFT_PASS
#if SCALES_LATE
  scale = norm_scale(lane_group_sum(squares, WORKGROUP_SIZE));
#endif
#endif
  [[unroll]] for (int i = 0; i < 2 * JOBS * ROWS; ++i) {
    const int side = i % 2;
    const int job = i / 2 % JOBS;
    const int row = i / 2 / JOBS;
    sums[side][job][row] =
        lane_group_sum(sums[side][job][row], LANES) * weights[side][job].factor * scale;
  }
  bool recomputes = may_have_underflowed();
  // Each lane picks a pair of sums, so that the epilogues run side by side.
  for (int own = invocation_id() % LANES; own < JOBS * ROWS; own += LANES) {
    vec2 pair = vec2(0.0);
    [[unroll]] for (int i = 0; i < JOBS * ROWS; ++i) {
      pair = i == own ? vec2(sums[0][i % JOBS][i / JOBS], sums[1][i % JOBS][i / JOBS]) : pair;
    }
    tn_index row = first_row + own / JOBS;
    tn_index job = own_job + own % JOBS;
    if (row < a.rows && job < jobs_of(projection)) {
      if (recomputes) {
        pair = recompute_small_sums(pair, projection, batch, own / JOBS, job, scale);
      }
      finish_job(projection, batch, row, job, pair.x, pair.y);
    }
  }
}
