// A matmul of few rows, at the speed at which weights can be read.
//
// A work-group has ROWS rows of the left side, and keeps a slab of SLAB terms of each in local
// memory. At one row it also computes the MAP and the norm that make it. A lane group of LANES
// work-items has JOBS jobs, and its work-items take turns along the depth, so that their loads are
// neighbours. In the end the lane groups' partial sums meet in local memory, and a work-item
// finishes each job and row.
#include "dot.cl"
#include "sub_groups.cl"
#ifdef ROW_OP
#include "row_statistics.inl"
// An RMS norm's scale can wait for the end, which saves a pass over the row.
#define SCALES_LATE (ROW_OP == OP_RMS_NORM && !LEFT_STORES)
#else
#define SCALES_LATE 0
#endif

#define LANE_GROUPS (WORK_GROUP_SIZE / LANES)
#define TILE_JOBS (LANE_GROUPS * JOBS)
#define SUMS (ROWS * TILE_JOBS * 2)
#define SHUFFLED (LANES < SUB_GROUP_SIZE ? LANES : SUB_GROUP_SIZE)
#define PARTS (LANES / SHUFFLED)

#define VECTOR(type) JOINED(type, 4)
typedef VECTOR(tn_term) Terms;

typedef struct {
  tn_index batch;
  tn_index first_row;
  tn_index first_job;
  float2 shift_and_scale;
  float* squares;  // of the terms that this work-item has read
} Tile;

// WIDTH terms of a row of the tile; zeros past the depth.
TN_INLINE void read_left(const Arguments a, Tile tile, int row, tn_index k, tn_term values[WIDTH]) {
#ifdef ROW_OP
  FOR_EACH(i, WIDTH) { values[i] = 0.0f; }
  if (k < a.depth) {
    if (SCALES_LATE) {
      load_run(a, 0, k, values);
      FOR_EACH(i, WIDTH) { *tile.squares += values[i] * values[i]; }
    }
    finish_run(a, 0, k, tile.shift_and_scale.x, tile.shift_and_scale.y, work_group_id() == 0,
               values);
  }
#else
  load_left(a, tile.batch, tn_min(tile.first_row + row, a.rows - 1), k, values);
#endif
}

#if BYTE_PRODUCTS

// Each 16 terms become integers of 16 bits under a power of two, and each of those a high and a low
// byte. For a group of 32 terms a row has five vectors: the two parts' high bytes, their low bytes,
// and their steps and sums. WIDTH is 16.
#define STEP 32
// Two signed bytes reach 127 * 256 + 127, which is 129 short of 2^15. Added to a peak's bits, this
// carries into the exponent where the peak's integer would lie in that gap.
#define PEAK_CARRY (129u << 9)
#define GROUPS (SLAB / 32)
#define SLAB_VECTORS (ROWS * 5 * GROUPS)
#define GROUP_VECTOR(row, number, group) slab[((row) * 5 + (number)) * GROUPS + (group)]

TN_INLINE void stage_slab(const Arguments a, Tile tile, tn_index start, local Terms* slab) {
  for (int item = local_id(); item < ROWS * GROUPS * 2; item += WORK_GROUP_SIZE) {
    const int row = item / (GROUPS * 2);
    const int group = item / 2 % GROUPS;
    const int part = item % 2;
    if (start + 32 * group >= a.depth) {
      continue;
    }
    float values[16];
    uint peak = 0x00800000u;
    read_left(a, tile, row, start + 32 * group + 16 * part, values);
    FOR_EACH(i, 16) { peak = max(peak, as_uint(values[i]) & 0x7fffffffu); }
    // Two factors, because their product may be no float.
    const int shift = 141 - (int)((peak + PEAK_CARRY) >> 23);
    const float first = as_float((127 + shift / 2) << 23);
    const float second = as_float((127 + shift - shift / 2) << 23);
    uint high[4] = {0, 0, 0, 0};
    uint low[4] = {0, 0, 0, 0};
    int sum = 0;
    FOR_EACH(i, 16) {
      // Adding 1.5 * 2^23 rounds to an integer, which the low bits then hold.
      const int rounded = as_int(values[i] * first * second + 0x1.8p23f) & 0xffff;
      sum += (short)rounded;
      high[i / 4] |= (uint)(((rounded + 128) >> 8) & 0xff) << (8 * (i % 4));
      low[i / 4] |= (uint)(rounded & 0xff) << (8 * (i % 4));
    }
    GROUP_VECTOR(row, part, group) = as_float4((uint4)(high[0], high[1], high[2], high[3]));
    GROUP_VECTOR(row, 2 + part, group) = as_float4((uint4)(low[0], low[1], low[2], low[3]));
    local float* const notes = (local float*)&GROUP_VECTOR(row, 4, group) + 2 * part;
    notes[0] = peak >= 0x7f800000u ? NAN : ldexp(1.0f, -shift);
    notes[1] = as_float(sum);
  }
}

TN_INLINE void add_step(const Arguments a, Tile tile, int projection, tn_index start, int k,
                        local Terms* slab, tn_term sums[ROWS][JOBS * 2]) {
  FOR_EACH(part, 2) {
    Codes weights[JOBS * 2];
    FOR_EACH(i, JOBS * 2) {
      weights[i] = load_codes(a, projection, i % 2, tile.batch,
                              tile.first_job + local_id() / LANES * JOBS + i / 2,
                              2 * (int)((start + k) >> 5) + part);
    }
    FOR_EACH(row, ROWS) {
      const uint4 high = as_uint4(GROUP_VECTOR(row, part, k / 32));
      const uint4 low = as_uint4(GROUP_VECTOR(row, 2 + part, k / 32));
      const float4 notes = GROUP_VECTOR(row, 4, k / 32);
      const float step_size = part == 0 ? notes.x : notes.z;
      const int sum = as_int(part == 0 ? notes.y : notes.w);
      FOR_EACH(i, JOBS * 2) {
        const int upper = dot_16_bytes(weights[i].words, high, 0);
        const int whole = dot_16_bytes(weights[i].words, low, 256 * upper - weights[i].zero * sum);
        float term = weights[i].scale * (float)whole;
        if (HAS_MINIMA) {
          term += weights[i].minimum * (float)sum;
        }
        sums[row][i] += term * step_size;
      }
    }
  }
}

#else

// A spare vector after each eight keeps work-items that read RUN terms each on different banks.
#define STEP RUN
#define ROW_VECTORS (SLAB / 32 * 9)
#define SLAB_VECTORS (ROWS * ROW_VECTORS)
#define VECTOR_AT(row, k) slab[(row) * ROW_VECTORS + (k) / 4 + (k) / 32]

TN_INLINE void stage_slab(const Arguments a, Tile tile, tn_index start, local Terms* slab) {
  UNROLL_4_ON_GPU for (int item = local_id(); item < ROWS * SLAB / 4; item += WORK_GROUP_SIZE) {
    const int row = item / (SLAB / 4);
    const int k = item % (SLAB / 4) * 4;
    if (start + k < a.depth + RUN) {
      tn_term values[4];
      FOR_EACH(run, 4 / WIDTH) {
        read_left(a, tile, row, start + k + WIDTH * run, values + WIDTH * run);
      }
      VECTOR_AT(row, k) = (Terms)(values[0], values[1], values[2], values[3]);
    }
  }
}

TN_INLINE void add_step(const Arguments a, Tile tile, int projection, tn_index start, int k,
                        local Terms* slab, tn_term sums[ROWS][JOBS * 2]) {
  tn_term weights[JOBS * 2][RUN];
  FOR_EACH(i, JOBS * 2) {
    load_weights(a, projection, i % 2, tile.batch,
                 tile.first_job + local_id() / LANES * JOBS + i / 2, start + k, weights[i]);
  }
  FOR_EACH(row, ROWS) {
    FOR_EACH(vector, RUN / 4) {
      const Terms left = (&VECTOR_AT(row, k))[vector];
      FOR_EACH(i, JOBS * 2) {
        sums[row][i] += left.x * weights[i][4 * vector];
        sums[row][i] += left.y * weights[i][4 * vector + 1];
        sums[row][i] += left.z * weights[i][4 * vector + 2];
        sums[row][i] += left.w * weights[i][4 * vector + 3];
      }
    }
  }
}

#endif

// Odd, so that a lane group's parts fall on different banks.
#define PART_PITCH (SUMS + 1)
#define PART_VECTORS ((PARTS * PART_PITCH + 3) / 4)

KERNEL tenon_matmul_few(ARGUMENT_LIST) {
  Arguments a = ARGUMENT_VALUES;
  local Terms slab[SLAB_VECTORS > PART_VECTORS ? SLAB_VECTORS : PART_VECTORS];
  const int lane = local_id() % LANES;

  // Work-groups that read the same weights are neighbours.
  const tn_index row_tiles = (a.rows + ROWS - 1) / ROWS;
  const tn_index rest = tn_quotient(work_group_id(), row_tiles);
  const tn_index tile_number = tn_modulo(rest, a.tiles);
  const int projection = projection_of(a, tile_number);
  float squares = 0.0f;
  Tile tile = {tn_quotient(rest, a.tiles), tn_modulo(work_group_id(), row_tiles) * ROWS,
               first_job(a, tile_number), (float2)(0.0f, 1.0f), &squares};
#if defined(ROW_OP) && !SCALES_LATE
  a.slots = slab;
  const Row made = measured_row(a, 0, true, local_id());
  tile.shift_and_scale = (float2)(made.shift, made.scale);
  meet();
#endif

  tn_term sums[ROWS][JOBS * 2];
  FOR_EACH(i, ROWS * JOBS * 2) { sums[i % ROWS][i / ROWS] = 0; }
  tn_index start = 0;
  do {
    stage_slab(a, tile, start, slab);
    meet();
    const int end = (int)tn_min(a.depth - start, SLAB);
    // A loop for each projection has no branch on the format between its loads.
    FOR_EACH(each, PROJECTIONS) {
      if (each == projection) {
        UNROLL_STEPS for (int k = lane * STEP; k < end; k += LANES * STEP) {
          add_step(a, tile, each, start, k, slab, sums);
        }
      }
    }
    meet();
    start += SLAB;
  } while (start < a.depth);

#if SCALES_LATE
  a.slots = slab;
  TN_SUM_LANES(squares, WORK_GROUP_SIZE);
  FOR_EACH(i, JOBS * 2) { sums[0][i] *= norm_scale(squares); }
  meet();
#endif
  local tn_term* const parts = (local tn_term*)slab;
  FOR_EACH(row, ROWS) {
    FOR_EACH(i, JOBS * 2) {
      tn_term sum = sums[row][i];
      TN_UNROLL for (int gap = 1; gap < SHUFFLED; gap *= 2) { sum += SWAP(tn_term)(sum, gap); }
      if (lane % SHUFFLED == 0) {
        parts[lane / SHUFFLED * PART_PITCH + (row * LANE_GROUPS + local_id() / LANES) * JOBS * 2 +
              i] = sum;
      }
    }
  }
  meet();
  for (int item = local_id(); item < SUMS / 2; item += WORK_GROUP_SIZE) {
    const tn_index row = tile.first_row + item / TILE_JOBS;
    const tn_index job = tile.first_job + item % TILE_JOBS;
    if (row < a.rows && job < jobs_of(a, projection)) {
      tn_term first = 0;
      tn_term second = 0;
      UNROLL_4_ON_GPU for (int part = 0; part < PARTS; ++part) {
        first += parts[part * PART_PITCH + 2 * item];
        second += parts[part * PART_PITCH + 2 * item + 1];
      }
      finish_job(a, projection, tile.batch, row, job, first, second);
    }
  }
}
