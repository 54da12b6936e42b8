// A matmul of few rows, which streams the weights once.
//
// A workgroup has ROWS rows of the left side, and holds SLAB pieces of 16 terms of each in LDS.
// With one row it also computes the MAP and the norm that make it. A lane group of LANES lanes has
// JOBS jobs. Its lanes take turns along the slab, TURN pieces at a time, so that their loads are
// neighbours.
#include "bytes.hip"
#include "lane_groups.hip"
#ifdef ROW_OP
#include "row_statistics.inl"
#endif

constexpr int kSides = 2 * JOBS;

#if BY_BYTES

// Each term is 256 * high + low steps, which is finer than a 16-bit float. A piece is three vectors
// long, and an odd length puts neighbouring lanes on different banks.
struct LeftPiece {
  Vector high;
  Vector low;
  float step;
  float sum;
};
typedef Codes WeightPiece;

TN_INLINE void keep(const float values[16], LeftPiece& piece) {
  const Rounded rounded = rounded_to<127 * 256>(values);
  int high[16];
  FOR(i, 16) { high[i] = (rounded.integers[i] + 128) >> 8; }
  piece = {low_bytes(high), low_bytes(rounded.integers), rounded.step, rounded.sum};
}

#define load_piece load_codes

TN_INLINE float plus_product(float sum, const LeftPiece& left, const Codes& weights) {
  const Vector bytes = signed_bytes(weights);
  const int whole = dot_bytes(bytes, left.low, 256 * dot_bytes(bytes, left.high));
  const float steps = weights.scale * (float)whole;
  return sum + left.step * (HAS_MINIMA ? steps + weights.minimum * left.sum : steps);
}

#else

// The spare vector puts neighbouring lanes on different banks.
struct alignas(16) LeftPiece {
  tn_term terms[16];
  Vector spare;
};
struct WeightPiece {
  tn_term terms[16];
};

TN_INLINE void keep(const tn_term values[16], LeftPiece& piece) {
  FOR(i, 16) { piece.terms[i] = values[i]; }
}

TN_INLINE WeightPiece load_piece(const Arguments a, int projection, int side, tn_index batch,
                                 tn_index job, tn_index number) {
  WeightPiece piece;
  load_weights(a, projection, side, batch, job, 16 * number, piece.terms);
  return piece;
}

TN_INLINE tn_term plus_product(tn_term sum, const LeftPiece& left, const WeightPiece& weights) {
  FOR(i, 16) { sum += left.terms[i] * weights.terms[i]; }
  return sum;
}

#endif

TN_INLINE void run_workgroup(const Arguments a) {
  __shared__ LeftPiece slab[ROWS][TURN][SLAB / TURN];
  const int member = thread_id() % LANES;
  const tn_index row_tiles = divide_up(a.rows, ROWS);
  const tn_index first_row = tn_modulo(workgroup_id(), row_tiles) * ROWS;
  const tn_index tile = tn_modulo(tn_quotient(workgroup_id(), row_tiles), a.tiles);
  const tn_index batch = tn_quotient(workgroup_id(), row_tiles * a.tiles);
  const int projection = projection_of(a, tile);
  const tn_index own_job = first_job(a, tile) + thread_id() / LANES * JOBS;
  const tn_index pieces = divide_up(a.depth, 16);
#ifdef ROW_OP
  const Row made = measured_row(a, 0, true, thread_id());
#endif

  tn_term sums[ROWS][kSides] = {};
  for (tn_index start = 0; start < pieces; start += SLAB) {
    const int count = (int)tn_min(pieces - start, SLAB);
    __syncthreads();
    for (int item = thread_id(); item < ROWS * SLAB; item += WORKGROUP_SIZE) {
      const int row = item / SLAB;
      const int piece = item % SLAB;
      if (piece < count) {
        tn_term values[16];
#ifdef ROW_OP
        FOR(run, 16 / WIDTH) {
          row_results(a, made, 16 * (start + piece) + run * WIDTH, workgroup_id() == 0,
                      values + run * WIDTH);
        }
#else
        load_left(a, batch, tn_min(first_row + row, a.rows - 1), 16 * (start + piece), values);
#endif
        keep(values, slab[row][piece % TURN][piece / TURN]);
      }
    }
    __syncthreads();

    // With a loop for each projection, no branch on the format stands between two loads.
    FOR(known, PROJECTIONS) {
      TURNS_UNROLL for (int turn = member; known == projection && turn < count / TURN;
                        turn += LANES) {
        FOR(part, TURN) {
          const tn_uint piece = turn * TURN + part;
          WeightPiece weights[kSides];
          FOR(i, kSides) {
            weights[i] = load_piece(a, known, i % 2, batch, own_job + i / 2, start + piece);
          }
          FOR(row, ROWS) {
            FOR(i, kSides) {
              sums[row][i] = plus_product(sums[row][i], slab[row][part][turn], weights[i]);
            }
          }
        }
      }
    }
  }

  FOR(row, ROWS) {
    FOR(i, kSides) { sums[row][i] = lane_group_sum<LANES>(sums[row][i]); }
  }
  // Every lane has all its lane group's sums, and finishes other ones. They stay in registers as
  // long as no variable indexes them.
  NO_UNROLL for (int item = member; item < ROWS * JOBS; item += LANES) {
    tn_term sides[2] = {};
    FOR(i, ROWS * JOBS) {
      FOR(side, 2) { sides[side] = i == item ? sums[i / JOBS][i % JOBS * 2 + side] : sides[side]; }
    }
    const tn_index row = first_row + item / JOBS;
    const tn_index job = own_job + item % JOBS;
    if (row < a.rows && job < jobs_of(a, projection)) {
      finish_job(a, projection, batch, row, job, sides[0], sides[1]);
    }
  }
}
