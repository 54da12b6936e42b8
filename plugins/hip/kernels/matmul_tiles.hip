// A matmul of many rows, over the fragments of the file that comes before this one.
//
// A workgroup has TILE_ROWS rows by TILE_COLUMNS columns, which are the two sides of each job in
// turn. It holds LINE_VECTORS of each in LDS, and its threads fetch the next ones, a piece each,
// while they multiply those. The wavefronts stand in two rows, and each has kDown by kAcross
// fragments.
#include "lane_groups.hip"

constexpr int kPitch = LINE_VECTORS + 1;  // odd, so that neighbouring lines are on different banks
constexpr int kLinePieces = LINE_VECTORS / kPieceVectors;
constexpr int kWavesAcross = WORKGROUP_SIZE / WAVE_SIZE / 2;
constexpr int kDown = TILE_ROWS / 2 / 16;
constexpr int kAcross = TILE_COLUMNS / kWavesAcross / 16;

// The sums leave through LDS in bands of rows. So the epilogue, which is too long to unroll, does
// not index registers, and neighbouring threads store neighbouring columns.
constexpr int kBandRows = 32;
constexpr int kBandPitch = TILE_COLUMNS + 2;

struct Tile {
  int projection;
  tn_index batch;
  tn_index first_row;
  tn_index column;  // among the tiles of a row
  tn_index first_job;
  int split;              // of the depth
  int* column_exponents;  // in LDS, with SCALES_COLUMNS
};

TN_INLINE tn_index left_row(const Arguments a, const Tile& tile, int line) {
  return tn_min(tile.first_row + line, a.rows - 1);
}

TN_INLINE Piece fetch_left(const Arguments a, const Tile& tile, int line, tn_index piece) {
#if LEFT_IS_PACKED
  const tn_long row = tile.batch * a.rows + left_row(a, tile, line);
  return ((const Piece*)a.packed)[row * divide_up(a.depth, 16) + piece];
#else
  Sum values[16];
  load_left(a, tile.batch, left_row(a, tile, line), 16 * piece, values);
  return piece_of(values);
#endif
}

#define WEIGHTS_AT(line) a, tile.projection, (line) % 2, tile.batch, tile.first_job + (line) / 2

// Codes take fewer registers than factors, so they are widened only on their way into LDS.
#if WEIGHTS_ARE_CODES
typedef Codes Fetched;

TN_INLINE Codes fetch_weights(const Arguments a, const Tile& tile, int line, tn_index piece) {
  return load_codes(WEIGHTS_AT(line), piece);
}

TN_INLINE Piece as_piece(Codes codes, const Tile& tile, int line) {
#if FACTOR == FACTOR_CODES
  return piece_of(signed_bytes(codes), codes.scale, codes.minimum);
#else
  if (SCALES_COLUMNS) {
    codes.scale = ldexpf(codes.scale, -tile.column_exponents[line]);
    codes.minimum = ldexpf(codes.minimum, -tile.column_exponents[line]);
  }
  float values[16];
  TN_EXPAND(codes, tn_integer_code(byte, codes), values);
  return piece_of(values);
#endif
}
#else
typedef Piece Fetched;

TN_INLINE Piece fetch_weights(const Arguments a, const Tile& tile, int line, tn_index piece) {
#if WEIGHTS_ARE_FACTORS
  return ((const Piece*)weight_row(WEIGHTS_AT(line)))[piece];
#else
  Sum values[16];
  load_weights(WEIGHTS_AT(line), 16 * piece, values);
  return piece_of(values);
#endif
}
#endif

TN_INLINE Piece as_piece(const Piece& piece, const Tile&, int) { return piece; }

#if SCALES_COLUMNS
// Decoded weights may lie outside the range of f16, so each column is scaled by a power of two, as
// each row of the left side is. It comes from the scales and minima alone: a weight is at most 2^8
// times the larger of its scale and a 128th of its minimum.
TN_INLINE void find_column_exponents(const Arguments a, const Tile& tile) {
  constexpr int kLaneGroupSize = WORKGROUP_SIZE / TILE_COLUMNS;
  const int line = thread_id() / kLaneGroupSize;
  float peak = 0.0f;
  _Pragma("unroll 4") for (tn_index pair = thread_id() % kLaneGroupSize; pair < a.depth / 32;
                           pair += kLaneGroupSize) {
    FOR(half, 2) {
      const Codes codes = load_codes(WEIGHTS_AT(line), 2 * pair + half);
      peak = with_finite_peak(with_finite_peak(peak, codes.scale), codes.minimum * 0x1p-7f);
    }
  }
  peak = lane_group_maximum<kLaneGroupSize>(peak);
  if (thread_id() % kLaneGroupSize == 0) {
    tile.column_exponents[line] = excess_exponent(peak) + 8;
  }
  __syncthreads();
}
#endif

// A thread's share of kLines lines, on its way from device memory to LDS.
template <int kLines, class Held>
struct Transit {
  static constexpr int kItems = kLines * kLinePieces;
  static constexpr int kShare = (kItems + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE;
  Held held[kShare];

  // Past the depth there are zeros.
  template <class Fetch>
  __device__ __forceinline__ void fetch(tn_index start, tn_index pieces, Fetch fetch_piece) {
    FOR(i, kShare) {
      const int item = thread_id() + i * WORKGROUP_SIZE;
      held[i] = {};
      if (item < kItems && start + item % kLinePieces < pieces) {
        held[i] = fetch_piece(item / kLinePieces, start + item % kLinePieces);
      }
    }
  }

  __device__ __forceinline__ void keep(const Tile& tile, Vector* lines) const {
    FOR(i, kShare) {
      const int item = thread_id() + i * WORKGROUP_SIZE;
      if (item < kItems) {
        *(Piece*)(lines + item / kLinePieces * kPitch + item % kLinePieces * kPieceVectors) =
            as_piece(held[i], tile, item / kLinePieces);
      }
    }
  }
};

TN_INLINE void finish_band(const Arguments a, const Tile& tile, int first_line, const Sum* band) {
  constexpr int kJobs = TILE_COLUMNS / 2;
  NO_UNROLL for (int item = thread_id(); item < kBandRows * kJobs; item += WORKGROUP_SIZE) {
    const tn_index row = tile.first_row + first_line + item / kJobs;
    const tn_index job = tile.first_job + item % kJobs;
    if (row < a.rows && job < jobs_of(a, tile.projection)) {
      Sum sides[2];
      FOR(side, 2) {
        const int column = item % kJobs * 2 + side;
        sides[side] = band[item / kJobs * kBandPitch + column];
#if FACTOR == FACTOR_F16
        sides[side] = ldexpf(sides[side], ((const int*)a.exponents)[tile.batch * a.rows + row] +
                                              (SCALES_COLUMNS ? tile.column_exponents[column] : 0));
#endif
      }
      finish_split(a, tile.split, tile.batch, row, tile.column, item % kJobs, sides[0], sides[1]);
    }
  }
}

TN_INLINE void run_workgroup(const Arguments a) {
  __shared__ union {
    Vector lines[(TILE_ROWS + TILE_COLUMNS) * kPitch];
    Sum band[kBandRows * kBandPitch];
  } lds;
  __shared__ int column_exponents[SCALES_COLUMNS ? TILE_COLUMNS : 1];
  Vector* const left = lds.lines;
  Vector* const right = lds.lines + TILE_ROWS * kPitch;
  const int own_row = wave_number() / kWavesAcross * kDown * 16;
  const int own_column = wave_number() % kWavesAcross * kAcross * 16;

  // Neighbouring workgroups read the same weights.
  const tn_index workgroup = tn_quotient(workgroup_id(), SPLITS);
  const tn_index row_tiles = divide_up(a.rows, TILE_ROWS);
  const tn_index number = tn_modulo(tn_quotient(workgroup, row_tiles), a.tiles);
  const Tile tile{projection_of(a, number),
                  tn_quotient(workgroup, row_tiles * a.tiles),
                  tn_modulo(workgroup, row_tiles) * TILE_ROWS,
                  number,
                  first_job(a, number),
                  (int)tn_modulo(workgroup_id(), SPLITS),
                  column_exponents};
  const tn_index steps = divide_up(a.depth, 16 * kLinePieces);
  const tn_index begin = first_step(a, tile.split, steps) * kLinePieces;
  const tn_index end =
      tn_min(first_step(a, tile.split + 1, steps) * kLinePieces, divide_up(a.depth, 16));
#if SCALES_COLUMNS
  find_column_exponents(a, tile);
#endif

  Sums sums[kDown][kAcross] = {};
  NO_UNROLL for (tn_index start = begin; start < end + kLinePieces; start += kLinePieces) {
    Transit<TILE_ROWS, Piece> next_left;
    Transit<TILE_COLUMNS, Fetched> next_right;
    next_left.fetch(start, end, [&](int line, tn_index piece) INLINED {
      return fetch_left(a, tile, line, piece);
    });
    next_right.fetch(start, end, [&](int line, tn_index piece) INLINED {
      return fetch_weights(a, tile, line, piece);
    });
    if (start > begin) {
      STEPS_UNROLL for (int step = 0; step < LINE_VECTORS; step += kFragmentVectors) {
        RightFragment columns[kAcross];
        FOR(j, kAcross) {
          columns[j] = right_fragment(right + (own_column + 16 * j) * kPitch + step, kPitch);
        }
        FOR(i, kDown) {
          const LeftFragment rows =
              left_fragment(left + (own_row + 16 * i) * kPitch + step, kPitch);
          FOR(j, kAcross) { multiply(sums[i][j], rows, columns[j]); }
        }
      }
    }
    __syncthreads();
    next_left.keep(tile, left);
    next_right.keep(tile, right);
    __syncthreads();
  }

  NO_UNROLL for (int first = 0; first < TILE_ROWS; first += kBandRows) {
    FOR(i, kDown) {
      const int row = own_row + 16 * i - first;
      if (row >= 0 && row < kBandRows) {
        FOR(j, kAcross) {
          FOR(each, kLaneSums) {
            lds.band[(row + sum_row(each)) * kBandPitch + own_column + 16 * j + sum_column(each)] =
                sums[i][j][each];
          }
        }
      }
    }
    __syncthreads();
    finish_band(a, tile, first, lds.band);
    __syncthreads();
  }
}
