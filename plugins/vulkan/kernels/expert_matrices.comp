// INDEXED_MATMUL of sorted rows on cooperative matrices.
//
// Each invocation decodes one side of a job into a line of shared memory, and each subgroup
// multiplies its own lines by all the tile's rows. The next step is fetched meanwhile. As in
// weight_tiles.glsl, weights become f16 under a power of two that suits any trained model, and a
// workgroup starts again if a line's peak does not fit.
#include "halves.glsl"
#include "lane_groups.glsl"
#include "matrices.glsl"

const int kOctets = STEP_DEPTH / 8;
const int kStride = kOctets + 1;  // odd, so that lines start in different banks
const int kPieces = STEP_DEPTH / 16 / PARTS;
const int kJobs = WORKGROUP_SIZE / 2;
const int kLoads = (TILE_ROWS * kOctets + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE;
const int kDown = TILE_ROWS / M;
const int kAcross = SUBGROUP_SIZE / N;
const int kUsualExponent = 10;

// The weights of a step, and in the end the sums, with a row for each place of the tile.
shared uvec4 lines[WORKGROUP_SIZE * (4 * kStride > TILE_ROWS ? kStride : TILE_ROWS / 4)];
shared uvec4 left_tile[TILE_ROWS * kStride];
shared int line_exponents[WORKGROUP_SIZE];
shared uint starts_again;

ExpertTile tile;
int job;
int side;
int exponent;
float peak;
tn_address left_starts[kLoads];
uvec4 left_ahead[kLoads];
PieceWords fetched[kPieces];
SumMatrix sums[kDown][kAcross];

// A piece past the last repeats that, and meets zeros.
int piece_of(int step, int number) { return min(step * kPieces + number, a.pieces - 1); }

void fetch(int step) {
  [[unroll]] for (int i = 0; i < kPieces; ++i) {
    fetched[i] = fetch_piece(tile.expert, job, side, piece_of(step, i));
  }
  [[unroll]] for (int i = 0; i < kLoads; ++i) {
    left_ahead[i] = tn_load_words4(left_starts[i] + step * (2 * STEP_DEPTH));
  }
}

void keep(int step) {
  [[unroll]] for (int i = 0; i < kPieces * PARTS; ++i) {
    float levels[16];
    Affine affine = unpack_levels(tile.expert, job, side, fetched[i / PARTS],
                                  piece_of(step, i / PARTS), i % PARTS, levels);
    vec2 line = vec2(affine.scale, affine.minimum) * power_of_two(exponent);
    uvec2 rounded[4];
    [[unroll]] for (int quad = 0; quad < 4; ++quad) {
      vec4 own =
          vec4(levels[4 * quad], levels[4 * quad + 1], levels[4 * quad + 2], levels[4 * quad + 3]) *
              line.x +
          line.y;
      peak = peak_with(peak, own);
      rounded[quad] = to_halves(own);
    }
    int place = invocation_id() * kStride + 2 * run_of(i / PARTS, i % PARTS);
    lines[place] = uvec4(rounded[0], rounded[1]);
    lines[place + 1] = uvec4(rounded[2], rounded[3]);
  }
  [[unroll]] for (int i = 0; i < kLoads; ++i) {
    int item = invocation_id() + i * WORKGROUP_SIZE;
    if (item < TILE_ROWS * kOctets) {
      left_tile[item / kOctets * kStride + item % kOctets] = left_ahead[i];
    }
  }
}

void multiply() {
  [[unroll]] for (int octet = 0; octet < kOctets; octet += K / 8) {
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
  peak = 0.0;
  int steps = tile.expert < a.experts ? a.padded_depth / STEP_DEPTH : 0;
  if (steps > 0) {
    fetch(0);
  }
  [[dont_unroll]] for (int step = 0; step < steps; ++step) {
    keep(step);
    fetch(min(step + 1, steps - 1));
    barrier();
    multiply();
    barrier();
  }
}

// Gives each line whose peak did not fit another exponent. True if there was one.
bool refit() {
  if (peak > 65504.0 || (peak < 1.0 && peak > 0.0)) {
    exponent = min(exponent_for(peak) + (peak > 3e38 ? 0 : kUsualExponent), 126);
    atomicOr(starts_again, 1u);
  }
  barrier();
  return starts_again != 0u;
}

float sum_at(int place, int line, int row_exponent) {
  int undone = -row_exponent - line_exponents[line];
  precise float sum = uintBitsToFloat(lines[(place * WORKGROUP_SIZE + line) / 4][line % 4]) *
                      power_of_two(undone / 2) * power_of_two(undone - undone / 2);
  return sum;
}

void finish_tile() {
  line_exponents[invocation_id()] = exponent;
  [[unroll]] for (int i = 0; i < kDown * kAcross; ++i) {
    int line = int(gl_SubgroupID) * SUBGROUP_SIZE + i % kAcross * N;
    coopMatStore(sums[i / kAcross][i % kAcross], lines,
                 (i / kAcross * M * WORKGROUP_SIZE + line) / 4, WORKGROUP_SIZE / 4, BY_ROWS);
  }
  barrier();
  for (int place = side; place < tile.rows; place += 2) {
    int row = row_at(tile, place);
    int row_exponent = int(tn_load_bits32(a.exponents + int64_t(row / a.sharing) * 4));
    int first = invocation_id() % kJobs;
    finish_job(row, job, sum_at(place, first, row_exponent),
               sum_at(place, first + kJobs, row_exponent));
  }
}

void main() {
  tile = tile_of(tn_index(workgroup_id()));
  if (tile.rows == 0) {
    return;
  }
  job = tile.job_tile * kJobs + invocation_id() % kJobs;
  side = invocation_id() / kJobs;
  exponent = kUsualExponent;
  // A place past the tile's last row repeats that.
  [[unroll]] for (int i = 0; i < kLoads; ++i) {
    int item = invocation_id() + i * WORKGROUP_SIZE;
    int row = row_at(tile, min(item / kOctets, tile.rows - 1)) / a.sharing;
    left_starts[i] = a.halves + int64_t(row) * a.padded_depth * 2 + item % kOctets * 16;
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
