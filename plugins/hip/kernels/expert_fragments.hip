// INDEXED_MATMUL of sorted rows, over the fragments of the file that comes before this one.
//
// A workgroup holds a step of its tile's rows in LDS, and one of both sides of its jobs. Each
// wavefront multiplies all the rows by 16 jobs, so a lane gets both sums of a job. With
// FETCHES_AHEAD, threads fetch the next step's codes while they multiply.

constexpr int kStepRuns = STEP_DEPTH / 16;
constexpr int kStepPieces = kStepRuns / PARTS;
constexpr int kLineVectors = kStepRuns * kPieceVectors;
constexpr int kPitch = kLineVectors + 1;  // odd, so that neighbouring lines are on different banks
constexpr int kJobs = WORKGROUP_SIZE / WAVE_SIZE * 16;
constexpr int kShare = 2 * kJobs * kStepPieces / WORKGROUP_SIZE;
constexpr int kDown = TILE_ROWS / 16;

// One of a thread's kShare pieces of a step. Neighbouring threads have neighbouring pieces.
struct Item {
  int line;
  int job;
  int side;
  int piece;  // in the step
};

TN_INLINE Item item_of(const ExpertTile& tile, int number) {
  const int item = thread_id() + number * WORKGROUP_SIZE;
  const int line = item / kStepPieces;
  return {line, tile.job_tile * kJobs + line % kJobs, line / kJobs, item % kStepPieces};
}

TN_INLINE int piece_at(const Arguments a, const Item& item, int step) {
  return tn_min(step * kStepPieces + item.piece, a.pieces - 1);
}

TN_INLINE PieceWords fetch_item(const Arguments a, const ExpertTile& tile, int number, int step) {
  const Item item = item_of(tile, number);
  return fetch_piece(a, tile.expert, item.job, item.side, piece_at(a, item, step));
}

// Past the depth there are zeros.
TN_INLINE void keep_item(const Arguments a, const ExpertTile& tile, int number, int step,
                         const PieceWords& got, Vector* lines) {
  const Item item = item_of(tile, number);
  const bool exists = step * kStepPieces + item.piece < a.pieces;
  FOR(part, PARTS) {
    float values[16];
    const Affine affine = unpack_levels(a, tile.expert, item.job, item.side, got,
                                        piece_at(a, item, step), part, values);
    FOR(i, 16) { values[i] = affine.scale * values[i] + affine.minimum; }
    *(Piece*)(lines + item.line * kPitch + run_of(item.piece, part) * kPieceVectors) =
        exists ? piece_of(values) : Piece{};
  }
}

// A place past the tile's last row repeats that.
TN_INLINE void keep_left(const Arguments a, const ExpertTile& tile, int step, Vector* lines) {
  const int items = divide_up(tile.rows, 16) * 16 * kStepRuns;
  NO_UNROLL for (int item = thread_id(); item < items; item += WORKGROUP_SIZE) {
    float values[16];
    load_left(a, row_at(a, tile, tn_min(item / kStepRuns, tile.rows - 1)),
              step * STEP_DEPTH + item % kStepRuns * 16, values);
    *(Piece*)(lines + item / kStepRuns * kPitch + item % kStepRuns * kPieceVectors) =
        piece_of(values);
  }
}

TN_INLINE void run_workgroup(const Arguments a) {
  __shared__ Vector left[TILE_ROWS * kPitch];
  __shared__ Vector right[2 * kJobs * kPitch];
  const ExpertTile tile = tile_of(a, (tn_index)workgroup_id());
  const int steps = tile.rows > 0 && tile.expert < a.experts ? divide_up(a.pieces, kStepPieces) : 0;

  Sums sums[kDown][2] = {};
#if FETCHES_AHEAD
  PieceWords ahead[kShare];
  if (steps > 0) {
    FOR(i, kShare) { ahead[i] = fetch_item(a, tile, i, 0); }
  }
#endif
  NO_UNROLL for (int step = 0; step < steps; ++step) {
    keep_left(a, tile, step, left);
#if FETCHES_AHEAD
    FOR(i, kShare) {
      keep_item(a, tile, i, step, ahead[i], right);
      ahead[i] = fetch_item(a, tile, i, step + 1);
    }
#else
    _Pragma("unroll 2") for (int i = 0; i < kShare; ++i) {
      keep_item(a, tile, i, step, fetch_item(a, tile, i, step), right);
    }
#endif
    __syncthreads();
    _Pragma("unroll 2") for (int first = 0; first < kLineVectors; first += kFragmentVectors) {
      RightFragment sides[2];
      FOR(side, 2) {
        sides[side] =
            right_fragment(right + (side * kJobs + wave_number() * 16) * kPitch + first, kPitch);
      }
      FOR(i, kDown) {
        if (16 * i < tile.rows) {
          const LeftFragment rows = left_fragment(left + 16 * i * kPitch + first, kPitch);
          FOR(side, 2) { multiply(sums[i][side], rows, sides[side]); }
        }
      }
    }
    __syncthreads();
  }

  // The epilogue is compiled once, and so the sums are picked rather than indexed.
  NO_UNROLL for (int own = 0; own < divide_up(tile.rows, 16) * kLaneSums; ++own) {
    float pair[2] = {};
    FOR(i, kDown * kLaneSums) {
      FOR(side, 2) {
        pair[side] = i == own ? sums[i / kLaneSums][side][i % kLaneSums] : pair[side];
      }
    }
    const int place = own / kLaneSums * 16 + sum_row(own % kLaneSums);
    if (place < tile.rows) {
      finish_job(a, row_at(a, tile, place),
                 tile.job_tile * kJobs + wave_number() * 16 + sum_column(own % kLaneSums), pair[0],
                 pair[1]);
    }
  }
}
