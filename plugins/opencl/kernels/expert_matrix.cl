// INDEXED_MATMUL of sorted rows on tensor cores, in bf16.
//
// A work-group holds a step of its tile's rows in local memory, and one of its *lines*: the two
// sides of each job in turn. Each sub-group multiplies all the rows by 16 lines, so a work-item
// gets both sums of a job. Work-items fetch the next step's weights while they multiply.
#include "matrix.cl"

#define LINES (WORK_GROUP_SIZE / 2)
#define STEP_RUNS (STEP_DEPTH / 16)
#define STEP_PIECES (STEP_RUNS / PARTS)
#define SHARE (STEP_PIECES / 2)
#define BLOCKS (TILE_ROWS / 16)

// A step lies in slices of 32 terms, each of which has all the lines.
TN_INLINE void keep_run(local uint4* slices, int lines, int line, int run, const float values[16]) {
  local uint4* const place = slices + (run / 2 * lines + line) * 4 + run % 2 * 2;
  place[0] = eight_factors(values);
  place[1] = eight_factors(values + 8);
}

// Two work-items share a line, and take turns along it.
#define OWN_LINE (local_id() / 2)
#define OWN_SIDE(tile) a, tile.expert, tile.job_tile * (LINES / 2) + OWN_LINE / 2, OWN_LINE % 2
#define OWN_PIECE(step, number) ((step) * STEP_PIECES + 2 * (number) + local_id() % 2)

TN_INLINE PieceWords fetch_own(const Arguments a, ExpertTile tile, int step, int number) {
  return fetch_piece(OWN_SIDE(tile), tn_min(OWN_PIECE(step, number), a.pieces - 1));
}

// Past the depth there are zeros.
TN_INLINE void keep_own(const Arguments a, ExpertTile tile, int step, int number, PieceWords got,
                        local uint4* weights) {
  const int piece = OWN_PIECE(step, number);
  FOR_EACH(part, PARTS) {
    float values[16];
    const Affine affine =
        unpack_levels(OWN_SIDE(tile), got, tn_min(piece, a.pieces - 1), part, values);
    const float scale = piece < a.pieces ? affine.scale : 0.0f;
    const float minimum = piece < a.pieces ? affine.minimum : 0.0f;
    FOR_EACH(i, 16) { values[i] = scale * values[i] + minimum; }
    keep_run(weights, LINES, OWN_LINE, run_of(OWN_PIECE(0, number), part), values);
  }
}

// A place past the tile's last row repeats that.
TN_INLINE void keep_left(const Arguments a, ExpertTile tile, int step, local uint4* left) {
  const int items = (tile.rows + 15) / 16 * 16 * STEP_RUNS;
  for (int item = local_id(); item < items; item += WORK_GROUP_SIZE) {
    float values[16];
    load_left(a, row_at(a, tile, tn_min(item / STEP_RUNS, tile.rows - 1)),
              step * STEP_DEPTH + item % STEP_RUNS * 16, values);
    keep_run(left, TILE_ROWS, item / STEP_RUNS, item % STEP_RUNS, values);
  }
}

TN_INLINE void multiply_step(int rows, local uint4* left, local uint4* weights,
                             float sums[BLOCKS][2][4]) {
  UNROLL_ON_GPU for (int slice = 0; slice < STEP_DEPTH / 32; ++slice) {
    Fragment right[2];
    FOR_EACH(i, 2) {
      right[i] = load_fragment(weights + 4 * (slice * LINES + local_id() / 32 * 16 + 8 * i));
    }
    FOR_EACH(block, BLOCKS) {
      if (16 * block < rows) {
        const Fragment upper = load_fragment(left + 4 * (slice * TILE_ROWS + 16 * block));
        const Fragment lower = load_fragment(left + 4 * (slice * TILE_ROWS + 16 * block + 8));
        FOR_EACH(i, 2) { multiply_fragments(sums[block][i], upper, lower, right[i]); }
      }
    }
  }
}

KERNEL tenon_expert_matrix(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local uint4 left[TILE_ROWS * 2 * STEP_RUNS];
  local uint4 weights[LINES * 2 * STEP_RUNS];
  const ExpertTile tile = tile_of(a, (tn_index)work_group_id());
  const bool multiplies = tile.rows > 0 && tile.expert < a.experts;
  const int steps = multiplies ? (a.pieces + STEP_PIECES - 1) / STEP_PIECES : 0;

  float sums[BLOCKS][2][4];
  FOR_EACH(i, BLOCKS * 8) { sums[i / 8][i / 4 % 2][i % 4] = 0.0f; }
  PieceWords ahead[SHARE];
  FOR_EACH(i, SHARE) { ahead[i] = steps > 0 ? fetch_own(a, tile, 0, i) : tn_no_words(); }
  for (int step = 0; step < steps; ++step) {
    keep_left(a, tile, step, left);
    FOR_EACH(i, SHARE) {
      keep_own(a, tile, step, i, ahead[i], weights);
      ahead[i] = fetch_own(a, tile, step + 1, i);
    }
    meet();
    multiply_step(tile.rows, left, weights, sums);
    meet();
  }

  // The epilogue is compiled once, and so the sums are picked rather than indexed.
  const int lane = local_id() % 32;
#pragma unroll 1
  for (int own = 0; own < BLOCKS * 4; ++own) {
    float first = 0.0f;
    float second = 0.0f;
    FOR_EACH(i, BLOCKS * 4) {
      first = i == own ? sums[i / 4][i / 2 % 2][i % 2 * 2] : first;
      second = i == own ? sums[i / 4][i / 2 % 2][i % 2 * 2 + 1] : second;
    }
    const int place = own / 4 * 16 + own % 2 * 8 + lane / 4;
    const int job = tile.job_tile * (LINES / 2) + local_id() / 32 * 8 + own / 2 % 2 * 4 + lane % 4;
    if (place < tile.rows) {
      finish_job(a, row_at(a, tile, place), job, first, second);
    }
  }
}
