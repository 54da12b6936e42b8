// A matmul of up to kRows rows, bound by the reading of its weights.
//
// A CTA takes a run of one projection's jobs, each two strips of weights. Its warps share those
// jobs' chunks evenly, in order. Each warp streams its chunks through a ring of its own, with no
// barrier, and leaves a partial sum for each job that it touched. The CTA then adds these in a
// fixed order. The rings fill before the kernel that makes the left side has ended. The last warp
// streams nothing: it has the epilogue's inputs ready when the sums are.
//
// With kOwnLeft the CTA makes its one row as left_row.cu has it; else the rows are in memory. With
// kExperts, each row of INDEXED_MATMUL has CTAs of its own.

extern __shared__ __align__(16) unsigned char shared[];

/// Sums of [row][side][place in the strip]. A warp leaves those of job j at number j + warp.
using Partial = float[kRows][2][kSpan];

/// The sums that one warp has of one job.
template <class Projection>
class Accumulator {
 public:
  /// `left(row, k)` gives 16 values of the left side. The chunk's sums are multiplied by `scale`.
  template <class Left>
  __device__ __forceinline__ void add(const Arguments& a, const Chunk (&chunks)[2],
                                      const unsigned char* slots, float scale, Left left) {
    float sums[kCount] = {};
#pragma unroll
    for (int step = 0; step < Weights::kSteps; ++step) {
      const int k = (chunks[0].number * Weights::kSteps + step) * 64 + lane_ % 4 * 16;
      if constexpr (kExact) {
        add_floats(a, chunks, slots, step, sums, [&](int row) { return left(row, k); });
      } else {
        add_halves(a, chunks, slots, step, sums, [&](int row) { return left(row, k); });
      }
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      totals_[i] += sums[i] * scale;
    }
  }

#if TN_OWN_LEFT
  /// With one row, the product's other columns are free. Column 2t gets only the values of lane t,
  /// so each lane's sum is of its own codes, and takes its own scale afterwards.
  __device__ __forceinline__ void add_codes(int chunk, const unsigned char* slots, float scale,
                                            const LeftRow& row) {
    const int first = chunk * Weights::kSteps * 4 + lane_ % 4;
    // The zeros lie in other banks than the values that their quarter of the warp reads.
    const Run<unsigned, 8>* x = lane_ / 4 == lane_ % 4 * 2
                                    ? (const Run<unsigned, 8>*)row.values + first
                                    : (const Run<unsigned, 8>*)row.zeros + (lane_ / 8 + 2) % 4;
    float sums[2] = {};
#pragma unroll
    for (int step = 0; step < Weights::kSteps; ++step) {
      unsigned pairs[2][8];
      const unsigned lines[2] = {
          Weights::codes(slots, step, lane_, pairs[0]),
          Weights::codes(slots + Weights::kSlotBytes, step, lane_, pairs[1])};
      const Run<unsigned, 8> values = x[step * 4];
      float dots[4] = {};
#pragma unroll
      for (int slice = 0; slice < 4; ++slice) {
        unsigned fragment[4];
        fragment_of(pairs, slice, fragment);
        multiply_add<F16>(dots, fragment, values.at[2 * slice], values.at[2 * slice + 1]);
      }
      const float total = row.totals[first + step * 4];
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        if constexpr (Weights::Layout::kHasOffset) {
          sums[side] += dots[2 * side] * F16::widen(lines[side]);
          sums[side] += total * F16::widen(lines[side] >> 16);
        } else {
          sums[side] += (dots[2 * side] - Weights::Lane::kZero * total) * F16::widen(lines[side]);
        }
      }
    }
    totals_[0] += sums[0] * 0x1p24f * scale;
    totals_[1] += sums[1] * 0x1p24f * scale;
  }
#endif

  __device__ __forceinline__ void flush(Partial& partial) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int row = kByLane ? i / 2 : i / 4 * 8 + lane_ % 4 * 2 + i % 2;
      const float total = kByLane ? sum_over<4>(totals_[i]) : totals_[i];
      if (kByLane ? lane_ % 4 == 0 : row < kRows) {
        partial[row][kByLane ? i % 2 : i / 2 % 2][lane_ / 4] = total;
      }
      totals_[i] = 0;
    }
  }

 private:
  using Weights = typename Projection::Weights;
  using Factor = typename Projection::Factor;
  static constexpr bool kExact = kSame<Factor, F32>;
  /// Whether the four lanes of a row of weights each have a part of its sums.
  static constexpr bool kByLane = kExact || (TN_OWN_LEFT && Weights::kIntegerCodes);
  static constexpr int kCount = kByLane ? 2 * kRows : 4 * divide_up(kRows, 8);

  template <class Left>
  __device__ __forceinline__ void add_floats(const Arguments& a, const Chunk (&chunks)[2],
                                             const unsigned char* slots, int step, float* sums,
                                             Left left) const {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      float weights[16];
      Weights::floats(a, chunks[side], slots + side * Weights::kSlotBytes, step, lane_, weights);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const auto x = left(row);
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          sums[2 * row + side] += weights[i] * tn_from_bits(x.at[i]);
        }
      }
    }
  }

  template <class Left>
  __device__ __forceinline__ void add_halves(const Arguments& a, const Chunk (&chunks)[2],
                                             const unsigned char* slots, int step, float* sums,
                                             Left left) const {
    unsigned pairs[2][8];
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      Weights::halves(a, chunks[side], slots + side * Weights::kSlotBytes, step, lane_,
                      pairs[side]);
    }
#pragma unroll
    for (int group = 0; group < kCount / 4; ++group) {
      const auto x = left(group * 8 + lane_ / 4);
#pragma unroll
      for (int slice = 0; slice < 4; ++slice) {
        unsigned fragment[4];
        fragment_of(pairs, slice, fragment);
        multiply_add<Factor>(sums + 4 * group, fragment, x.at[2 * slice], x.at[2 * slice + 1]);
      }
    }
  }

  const int lane_ = threadIdx.x % 32;
  float totals_[kCount] = {};
};

/// A place among a CTA's chunks.
template <class Projection>
struct Cursor {
  int job;
  Chunk chunks[2];

  __device__ __forceinline__ Cursor(const Arguments& a, int batch, int first_job, int number) {
    chunks[0] = {0, batch, 0, number};
    chunks[1] = {1, batch, 0, number};
    enter(a, first_job);
  }

  /// True if it has left its job.
  __device__ __forceinline__ bool advance(const Arguments& a, int job_chunks) {
    const bool leaves = chunks[0].number + 1 == job_chunks;
    chunks[0].number = chunks[1].number = leaves ? 0 : chunks[0].number + 1;
    if (leaves) {
      enter(a, job + 1);
    }
    return leaves;
  }

 private:
  __device__ __forceinline__ void enter(const Arguments& a, int next) {
    job = next;
#pragma unroll
    for (Chunk& chunk : chunks) {
      chunk.column = first_column<Projection>(job, chunk.side);
      Projection::Weights::locate(a, chunk);
    }
  }
};

template <class Projection>
TN_INLINE void multiply(const Arguments& a, int cta, int batch, int first_row, int row_count) {
  using Weights = typename Projection::Weights;
  using Factor = typename Projection::Factor;
  constexpr int kStageBytes = 2 * Weights::kSlotBytes;
  constexpr int kStages = Projection::kStages;
  const int lane = threadIdx.x % 32;
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);
  unsigned char* ring = shared + threadIdx.x / 32 * kStages * kStageBytes;
  Partial* partials = (Partial*)(shared + kRingBytes);

  const int least_jobs = job_count<Projection>(a) / Projection::shares(a);
  const int spare_jobs = job_count<Projection>(a) - least_jobs * Projection::shares(a);
  const int first_job = cta * least_jobs + min(cta, spare_jobs);
  const int jobs = least_jobs + (cta < spare_jobs);
  const int job_chunks = divide_up(a.depth, 64 * Weights::kSteps);
  const int share = divide_up(jobs * job_chunks, kWarps - 1);
  const int count = min(share, jobs * job_chunks - warp * share);

  const auto start_of = [&](int matrix) {
    return Cursor<Projection>(a, matrix, first_job + warp * share / job_chunks,
                              warp * share % job_chunks);
  };
  Cursor<Projection> here = start_of(batch);
  Cursor<Projection> ahead = here;
  const auto request = [&](int item, int stage) {
    if (item < count) {
      unsigned char* slots = opaque(ring + stage * kStageBytes);
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        Weights::copy(a, ahead.chunks[side], lane, slots + side * Weights::kSlotBytes);
      }
      ahead.advance(a, job_chunks);
    }
    commit_copies();

    // The next kernel starts as room is made for it, and its loads follow the last of these.
    if (item + 1 == max(count, 1)) {
      admit_successor();
    }
  };

  if constexpr (!kConstantWeights) {
    await_predecessor();
  }
#if TN_OWN_LEFT
  prefetch_affine(a, threadIdx.x);
#endif
  // The left side arrives behind the weights that are asked for before it. That costs little with
  // plain weights; packed ones have yet to be decoded, so they leave part of the ring for later.
  int early_stages = kExperts && !kGuessesExpert                ? 0
                     : TN_OWN_LEFT && Weights::kIntegerCodes ? 1
                                                               : kStages;
#pragma unroll 1
  for (int stage = 0; stage < early_stages; ++stage) {
    request(stage, stage);
  }
  Weights::begin();
  await_predecessor();

  using Sixteen = Run<unsigned, 4 * sizeof(typename Factor::Stored)>;
#if TN_OWN_LEFT
  const LeftRow row = LeftRow::at(a, (unsigned char*)(partials + a.most_jobs + kWarps));
  const unsigned index = kExperts ? index_at(a, first_row) : 0;
  row.make<Factor, Weights>(a, first_row);
  if constexpr (kExperts) {
    if (index >= expert_count(a)) {
      first_row |= kNoExpert;
    } else if (index != batch) {
      await_copies<0>();
      __syncwarp();
      batch = index;
      here = ahead = start_of(batch);
      early_stages = 0;
    }
  }
  const auto left = [&](int, int k) { return ((const Sixteen*)row.values)[(unsigned)k / 16]; };
  const auto scale = [&](int chunk) {
    return kSame<Factor, F16> ? row.scales[(unsigned)chunk * Weights::kSteps * 64 / kBlock] : 1;
  };
  const float pending = row.pending_factor(a);
#else
  const auto left = [&](int number, int k) {
    const int row = first_row + min(number, row_count - 1);
    Sixteen values{};
    if (kWholeChunks || k < a.depth) {
      if constexpr (kLaneOrder) {
        const uint4* own = global<uint4>(a.left + (row & ~7) * a.left_pitch) + (row & 7) * 4 +
                           lane % 4 + (k & ~63);
        const uint4 halves[2] = {own[0], own[32]};
        memcpy(values.at, halves, sizeof(halves));
      } else {
        values = global<Sixteen>(a.left + row * a.left_pitch)[(unsigned)k / 16];
      }
    }
    return values;
  };
  const auto scale = [](int) { return 1.0f; };
  const float pending = 1;
#endif

#pragma unroll 1
  for (int stage = early_stages; stage < kStages; ++stage) {
    request(stage, stage);
  }
  Accumulator<Projection> accumulator;
#pragma unroll 1
  for (int item = 0, stage = 0; item < count; ++item, stage = stage + 1 < kStages ? stage + 1 : 0) {
    await_copies<kStages - 1>();
    __syncwarp();
    const int chunk = here.chunks[0].number;

    if constexpr (TN_OWN_LEFT && Weights::kIntegerCodes) {
#if TN_OWN_LEFT
      accumulator.add_codes(chunk, ring + stage * kStageBytes, scale(chunk), row);
#endif
    } else {
      accumulator.add(a, here.chunks, ring + stage * kStageBytes, scale(chunk), left);
    }
    __syncwarp();
    request(item + kStages, stage);
    const int job = here.job;
    if (here.advance(a, job_chunks) || item + 1 == count) {
      accumulator.flush(partials[job - first_job + warp]);
    }
  }
  constexpr int kWidth = Projection::kWidth;
  constexpr int kRuns = kSpan / kWidth;
  const int results = jobs * kRows * kRuns;

#pragma unroll 1
  for (int round = 0; round * kThreads < results; ++round) {
    const int result = round * kThreads + (threadIdx.x + 32) % kThreads;
    const int job = result / kRuns / kRows;
    const int number = result / kRuns % kRows;
    const bool exists = result < results && number < row_count;
    Epilogue<Projection> epilogue;
    if (exists) {
      epilogue.fetch(a, SumRow::at(a, first_row + number, batch), first_job + job,
                     result % kRuns * kWidth);
    }
    const int first_warp = job * job_chunks / share;
    if (round == 0) {
      __syncthreads();
    }
    if (!exists) {
      continue;
    }
    float sums[2][kWidth] = {};
#pragma unroll 1
    for (int from = first_warp; from * share < (job + 1) * job_chunks; ++from) {
#pragma unroll
      for (int i = 0; i < 2 * kWidth; ++i) {
        sums[i / kWidth][i % kWidth] +=
            partials[job + from][number][i / kWidth][result % kRuns * kWidth + i % kWidth] *
            pending;
      }
    }
    epilogue.finish(a, sums);
  }
}

template <int kNumber = 0>
TN_INLINE void multiply_share(const Arguments& a, int cta, int batch, int first_row, int count) {
  if constexpr (kNumber + 1 < kProjections) {
    if (const int shares = Projection<kNumber>::shares(a); cta >= shares) {
      return multiply_share<kNumber + 1>(a, cta - shares, batch, first_row, count);
    }
  }
  multiply<Projection<kNumber>>(a, cta, batch, first_row, count);
}

TN_KERNEL(matmul_few, kThreads, 1) {
#if TN_OWN_LEFT
  if constexpr (kExperts) {
    // The kernel before this one may yet write the index, so this is a guess.
    const int row = blockIdx.x / a.shares;
    const unsigned guess = kGuessesExpert ? index_at(a, row) : 0;
    multiply_share(a, blockIdx.x % a.shares, guess < expert_count(a) ? guess : 0, row, 1);
  } else {
    multiply_share(a, blockIdx.x, 0, 0, 1);
  }
#else
  const int row_tiles = divide_up(a.rows, kRows);
  const int first = blockIdx.x % row_tiles * kRows;
  const int batch = blockIdx.x / row_tiles / a.shares;
  multiply_share(a, blockIdx.x / row_tiles % a.shares, batch, batch * a.rows + first,
                 min(kRows, a.rows - first));
#endif
}
