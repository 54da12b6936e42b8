// INDEXED_MATMUL of sorted rows on cooperative matrices.
//
// A workgroup has as many *lines* of weights as invocations: lines 2j and 2j + 1 are the sides of
// job j. Four neighbouring invocations fetch a step of a line together, so that their loads share
// cache lines, and each decodes two runs of it into shared memory. A subgroup multiplies its own
// lines by all the tile's rows, while the next step is fetched.
//
// As in weight_tiles.glsl, weights become f16 under a power of two that suits any trained model,
// and a workgroup starts again if a line's peak does not fit. The order of terms does not matter to
// a sum, so both sides have each four in the order 0, 2, 1, 3, and the runs in that of `run_at`.
#include "halves.glsl"
#include "lane_groups.glsl"
#include "matrices.glsl"

const int kLineSharers = 4;
const int kOctets = STEP_DEPTH / 8;
const int kStride = kOctets + 1;  // odd, so that lines start in different banks
const int kPieces = 2 / PARTS;    // of an invocation's share of a line
const int kJobs = WORKGROUP_SIZE / 2;
const int kLoads = (TILE_ROWS * kOctets + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE;
const int kDown = TILE_ROWS / M;
const int kAcross = SUBGROUP_SIZE / N;
const int kSumStride = WORKGROUP_SIZE / 4 + 2;
const int kUsualExponent = 10;

// The weights of a step, and in the end the sums, with a row for each place of the tile.
shared uvec4 lines[WORKGROUP_SIZE * kStride > TILE_ROWS* kSumStride ? WORKGROUP_SIZE* kStride
                                                                    : TILE_ROWS* kSumStride];
// The rows of a step, and in the end each line's exponent and factor.
shared uvec4 left_tile[TILE_ROWS * kStride];
shared ivec2 rows_and_exponents[TILE_ROWS];
shared uint starts_again;

ExpertTile tile;
WeightRow weights[kLineSharers];
int exponents[kLineSharers];
float peaks[kLineSharers];
PieceWords fetched[kLineSharers * kPieces];
int left_rows[kLoads];
uvec4 left_ahead[kLoads];
SumMatrix sums[kDown][kAcross];

int sharer() { return invocation_id() % kLineSharers; }
int line_of(int turn) { return (turn * WORKGROUP_SIZE + invocation_id()) / kLineSharers; }

// The run of a step that lies at a slot of a line. Sharer s fills the slots s and s + 4.
int run_at(int slot) {
  return PARTS == 2 ? run_of(0, slot % kLineSharers, slot / kLineSharers) : slot;
}

int piece_of(int step, int number) { return (step * kPieces + number) * kLineSharers + sharer(); }

// Whether an item of the left side lies in a matrix that has rows.
bool is_needed(int item) { return item / (M * kOctets) * M < tile.rows; }

void fetch_step(int step) {
  [[unroll]] for (int i = 0; i < kLineSharers * kPieces; ++i) {
    fetched[i] = fetch(0, weights[i / kPieces], piece_of(step, i % kPieces));
  }
  int octet = 2 * run_at(invocation_id() % kOctets / 2) + invocation_id() % 2;
  [[unroll]] for (int i = 0; i < kLoads; ++i) {
    if (is_needed(invocation_id() + i * WORKGROUP_SIZE)) {
      left_ahead[i] = tn_load_words4(a.halves + int64_t(left_rows[i]) * a.padded_depth * 2 +
                                     (step * kOctets + octet) * 16);
    }
  }
}

// Under the exponent of 1,024 a byte is its own value in f16, so a pair takes two operations.
void decode_run(const int turn, int step, const int number, out uvec2 quads[4]) {
  PieceWords got = fetched[turn * kPieces + number % kPieces];
  int piece = piece_of(step, number % kPieces);
  const int part = number % PARTS;
  float gain = power_of_two(exponents[turn]);
  if (code_type(0) != TYPE_I8) {
    [[unroll]] for (int quad = 0; quad < 4; ++quad) {
      vec4 values = decode_quad(0, weights[turn], got, piece, part, quad, gain);
      peaks[turn] = peak_with(peaks[turn], values);
      quads[quad] = to_halves(values.xzyw);
    }
    return;
  }
  Codes run = unpack(0, weights[turn], got, piece, part);
  vec2 line = vec2(run.scale, run.minimum) * gain;
  peaks[turn] = max(peaks[turn], abs(line.x) * float(run.top) + abs(line.y));
  [[unroll]] for (int i = 0; i < 8; ++i) {
    precise f16vec2 codes =
        unpackFloat2x16(tn_unsigned_quad(run, i / 2) >> 8 * (i % 2) & 0x00ff00ffu | 0x64006400u) -
        float16_t(1024 + tn_bias(run));
    quads[i / 2][i % 2] = packFloat2x16(fma(codes, f16vec2(line.x), f16vec2(line.y)));
  }
}

void keep_step(int step) {
  [[unroll]] for (int i = 0; i < 2 * kLineSharers; ++i) {
    uvec2 quads[4];
    decode_run(i / 2, step, i % 2, quads);
    int place = line_of(i / 2) * kStride + 2 * (i % 2 * kLineSharers + sharer());
    lines[place] = uvec4(quads[0], quads[1]);
    lines[place + 1] = uvec4(quads[2], quads[3]);
  }
  [[unroll]] for (int i = 0; i < kLoads; ++i) {
    int item = invocation_id() + i * WORKGROUP_SIZE;
    if (is_needed(item)) {
      left_tile[item / kOctets * kStride + item % kOctets] = left_ahead[i];
    }
  }
}

void multiply() {
  EACH_SLICE for (int octet = 0; octet < kOctets; octet += K / 8) {
    RightMatrix right[kAcross];
    [[unroll]] for (int i = 0; i < kAcross; ++i) {
      coopMatLoad(right[i], lines, (int(gl_SubgroupID) * SUBGROUP_SIZE + i * N) * kStride + octet,
                  kStride, BY_COLUMNS);
    }
    [[unroll]] for (int down = 0; down < kDown; ++down) {
      if (down * M < tile.rows) {
        LeftMatrix left;
        coopMatLoad(left, left_tile, down * M * kStride + octet, kStride, BY_ROWS);
        [[unroll]] for (int i = 0; i < kAcross; ++i) {
          sums[down][i] = coopMatMulAdd(left, right[i], sums[down][i]);
        }
      }
    }
  }
}

void accumulate() {
  [[unroll]] for (int i = 0; i < kDown * kAcross; ++i) {
    sums[i / kAcross][i % kAcross] = SumMatrix(0.0);
  }
  [[unroll]] for (int turn = 0; turn < kLineSharers; ++turn) { peaks[turn] = 0.0; }
  int steps = tile.expert < a.experts ? a.padded_depth / STEP_DEPTH : 0;
  if (steps > 0) {
    fetch_step(0);
  }
  [[dont_unroll]] for (int step = 0; step < steps; ++step) {
    keep_step(step);
    fetch_step(min(step + 1, steps - 1));
    barrier();
    multiply();
    barrier();
  }
}

// Gives each line whose peak did not fit another exponent. True if there was one.
bool refit() {
  [[unroll]] for (int turn = 0; turn < kLineSharers; ++turn) {
    float peak = peaks[turn];
    TN_MERGE_LANES(float, peak, max, kLineSharers);
    if (peak > 65504.0 || (peak < 1.0 && peak > 0.0 && !never_underflows(0))) {
      exponents[turn] = min(exponent_for(peak) + (peak > 3e38 ? 0 : kUsualExponent), 126);
      atomicOr(starts_again, 1u);
    }
  }
  barrier();
  return starts_again != 0u;
}

// `line` has the exponent that the sum's weights were under, and their factor.
float true_sum(uint bits, int row_exponent, uvec2 line) {
  int undone = -row_exponent - int(line.x);
  precise float sum = uintBitsToFloat(bits) * power_of_two(undone / 2) * uintBitsToFloat(line.y) *
                      power_of_two(undone - undone / 2);
  return sum;
}

void finish_tile() {
  [[unroll]] for (int turn = 0; turn < kLineSharers; ++turn) {
    if (sharer() == 0) {
      left_tile[line_of(turn)] =
          uvec4(exponents[turn], floatBitsToUint(weights[turn].factor), 0u, 0u);
    }
  }
  [[unroll]] for (int i = 0; i < kDown * kAcross; ++i) {
    int line = int(gl_SubgroupID) * SUBGROUP_SIZE + i % kAcross * N;
    coopMatStore(sums[i / kAcross][i % kAcross], lines, i / kAcross * M * kSumStride + line / 4,
                 kSumStride, BY_ROWS);
  }
  barrier();
  int job = invocation_id() % kJobs;
  uvec2 sides[2] = {left_tile[2 * job].xy, left_tile[2 * job + 1].xy};
  for (int place = invocation_id() / kJobs; place < tile.rows; place += 2) {
    ivec2 row = rows_and_exponents[place];
    uvec4 four = lines[place * kSumStride + job / 2];
    uvec2 pair = job % 2 == 0 ? four.xy : four.zw;
    finish_row(row.x, tile.job_tile * kJobs + job, true_sum(pair.x, row.y, sides[0]),
               true_sum(pair.y, row.y, sides[1]));
  }
}

void main() {
  tile = tile_of(tn_index(workgroup_id()));
  if (tile.rows == 0) {
    return;
  }
  [[unroll]] for (int turn = 0; turn < kLineSharers; ++turn) {
    weights[turn] = expert_row(min(tile.expert, a.experts - 1),
                               tile.job_tile * kJobs + line_of(turn) / 2, line_of(turn) % 2);
    exponents[turn] = kUsualExponent;
  }
  // A place past the tile's last row repeats that.
  [[unroll]] for (int i = 0; i < kLoads; ++i) {
    int place = (invocation_id() + i * WORKGROUP_SIZE) / kOctets;
    left_rows[i] = row_at(tile, min(place, tile.rows - 1)) / a.sharing;
  }
  if (invocation_id() < tile.rows) {
    int row = row_at(tile, invocation_id());
    rows_and_exponents[invocation_id()] =
        ivec2(row, tn_load_bits32(a.exponents + int64_t(row / a.sharing) * 4));
  }
  if (invocation_id() == 0) {
    starts_again = 0u;
  }
  barrier();
  [[dont_unroll]] for (int attempt = 0; attempt < 2; ++attempt) {
    accumulate();
    if (attempt == 1 || !refit()) {
      break;
    }
  }
  finish_tile();
}
