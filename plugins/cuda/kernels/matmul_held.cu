// A matmul of 2 to kRows rows against packed weights, whose left side is held in registers.
//
// A CTA takes a run of one projection's jobs, and kDepthWarps of its warps share the depth. A
// warp reads one chunk's depth of the left side, and streams that chunk of job after job past it,
// through a ring of its own. So no load of the left side stands between the products. The CTA then
// adds the warps' sums in a fixed order. Warps that a short depth leaves over share the jobs too.
//
// With kScalesLeft the rows are bf16, and each warp scales its part of them into f16's range.

constexpr int kWarps = kThreads / 32;
/// A *group* is the 8 rows of one product.
constexpr int kGroups = kRows / 8;

extern __shared__ __align__(16) unsigned char shared[];

/// One warp's sums of one job, as its products leave them.
using Partial = float4[kGroups][32];

/// Where one side of a job lies. A table of these spares the loop the work of finding it.
struct alignas(16) Strip {
  long long start;
  long long words;
};

/// The 16 values from 16t of each step of a chunk, in rows g and g + 8, for lane 4g + t.
template <int kSteps>
struct HeldRows {
  unsigned pairs[kGroups][kSteps][8];
  float factors[kGroups][2];  // that undo the scaling of the rows whose sums this lane has

  __device__ __forceinline__ void read(const Arguments& a, int chunk) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int row = min(group * 8 + lane / 4, a.rows - 1);
      const uint4* own = kLaneOrder ? global<uint4>(a.left + (row & ~7) * a.left_pitch) +
                                          (row & 7) * 4 + lane % 4 + chunk * kSteps * 64
                                    : global<uint4>(a.left + row * a.left_pitch) + lane % 4 * 2 +
                                          chunk * kSteps * 8;
#pragma unroll
      for (int i = 0; i < 2 * kSteps; ++i) {
        const uint4 run = own[kLaneOrder ? i * 32 : i / 2 * 8 + i % 2];
        memcpy(&pairs[group][i / 2][i % 2 * 4], &run, sizeof(run));
      }
    }
  }

  __device__ __forceinline__ void convert() {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      factors[group][0] = factors[group][1] = 1;
      if constexpr (kScalesLeft) {
        scale(group);
      }
    }
  }

 private:
  __device__ __forceinline__ void scale(int group) {
    unsigned peaks[2] = {};
#pragma unroll
    for (int i = 0; i < 8 * kSteps; ++i) {
      asm("max.xorsign.abs.bf16x2 %0, %0, %1;"
          : "+r"(peaks[i % 2])
          : "r"(pairs[group][i / 8][i % 8]));
    }
    asm("max.xorsign.abs.bf16x2 %0, %0, %1;" : "+r"(peaks[0]) : "r"(peaks[1]));
    const Scaling scaling = Scaling::of(maximum_over<4>(
        fmaxf(fabsf(tn_from_bits(peaks[0] << 16)), fabsf(tn_from_bits(peaks[0] & 0xffff0000u)))));
#pragma unroll
    for (int i = 0; i < 8 * kSteps; ++i) {
      unsigned& pair = pairs[group][i / 8][i % 8];
      pair = pair_of<F16>(tn_from_bits(pair << 16) * scaling.up,
                          tn_from_bits(pair & 0xffff0000u) * scaling.up);
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      factors[group][i] = __shfl_sync(kAllLanes, scaling.down, threadIdx.x % 4 * 8 + i * 4);
    }
  }
};

/// Adds the warps' sums. Then lanes trade, so that each has two neighbouring columns of one row.
/// CUDA 13.0's optimizer can run for ever if this is inlined.
template <class Projection>
static __device__ __noinline__ void finish_jobs(const Arguments& a, const Partial* partials,
                                                int first_job, int jobs) {
  constexpr int kWidth = Projection::kWidth;
  const int lane = threadIdx.x % 32;
  const int job = threadIdx.x / 32 / kGroups;
  const int group = threadIdx.x / 32 % kGroups;
  const bool odd = lane / 4 % 2 == 1;
  const int row = group * 8 + lane % 4 * 2 + odd;
  const bool exists = job < jobs && row < a.rows;
  Epilogue<Projection> epilogues[2 / kWidth];
#pragma unroll
  for (int i = 0; i < 2 / kWidth; ++i) {
    if (exists) {
      epilogues[i].fetch(a, SumRow::at(a, row), first_job + job, lane / 8 * 2 + i);
    }
  }
  __syncthreads();
  if (job >= jobs) {
    return;
  }
  float own[2][2] = {};  // [side][row]
#pragma unroll
  for (int from = 0; from < Projection::kDepthWarps; ++from) {
    const float4 part = partials[from * jobs + job][group][lane];
    own[0][0] += part.x;
    own[0][1] += part.y;
    own[1][0] += part.z;
    own[1][1] += part.w;
  }
  float sums[2 / kWidth][2][kWidth];
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const float other = __shfl_xor_sync(kAllLanes, odd ? own[side][0] : own[side][1], 4);
    sums[0][side][0] = odd ? other : own[side][0];
    sums[1 / kWidth][side][1 % kWidth] = odd ? own[side][1] : other;
  }
#pragma unroll
  for (int i = 0; i < 2 / kWidth; ++i) {
    if (exists) {
      epilogues[i].finish(a, sums[i]);
    }
  }
}

template <class Projection>
TN_INLINE void multiply(const Arguments& a, int cta) {
  using Weights = typename Projection::Weights;
  constexpr int kDepthWarps = Projection::kDepthWarps;
  constexpr int kJobWarps = kWarps / kDepthWarps;
  constexpr int kStageBytes = 2 * Weights::kSlotBytes;
  const int lane = threadIdx.x % 32;
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);
  unsigned char* ring = opaque(shared + threadIdx.x / 32 * kStages * kStageBytes);
  Strip* strips = (Strip*)(shared + kRingBytes);
  Partial* partials = (Partial*)(strips + 32);

  const int least_jobs = Projection::least_jobs(a);
  const int spare_jobs = job_count<Projection>(a) - least_jobs * Projection::shares(a);
  const int first_job = cta * least_jobs + min(cta, spare_jobs);
  const int jobs = least_jobs + (cta < spare_jobs);
  const int chunks = (unsigned)a.depth / (64 * Weights::kSteps);
  const int own_job = (unsigned)warp / kDepthWarps;
  const int own_chunk = (unsigned)warp % kDepthWarps;
  const int end_chunk = own_job < min(kJobWarps, jobs) ? chunks : 0;

  if (warp == 0) {
    Chunk chunk{lane % 2, 0, first_column<Projection>(first_job + lane / 2, lane % 2)};
    Weights::locate(a, chunk);
    strips[lane] = {chunk.start, chunk.words};
  }
  admit_successor();
  __syncthreads();

  int next_job = own_job;
  int next_chunk = own_chunk;
  const auto request = [&](int stage) {
    if (next_chunk < end_chunk) {
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const Strip strip = strips[2 * next_job + side];
        Weights::copy(a, {side, 0, 0, next_chunk, strip.start, strip.words}, lane,
                      ring + stage * kStageBytes + side * Weights::kSlotBytes);
      }
      next_job += kJobWarps;
      next_chunk += next_job < jobs ? 0 : kDepthWarps;
      next_job = next_job < jobs ? next_job : own_job;
    }
    commit_copies();
  };
  // The left side arrives behind the weights that are asked for before it, so only one stage is.
  request(0);
  Weights::begin();
  await_predecessor();

  int stage = 0;
#pragma unroll 1
  for (int chunk = own_chunk; chunk < end_chunk; chunk += kDepthWarps) {
    HeldRows<Weights::kSteps> rows;
    rows.read(a, chunk);
#pragma unroll 1
    for (int later = 1; later < kStages && chunk == own_chunk; ++later) {
      request(later);
    }
    rows.convert();
#pragma unroll 1
    for (int job = own_job; job < jobs; job += kJobWarps) {
      await_copies<kStages - 1>();
      __syncwarp();
      float sums[kGroups][4] = {};
#pragma unroll
      for (int step = 0; step < Weights::kSteps; ++step) {
        unsigned pairs[2][8];
#pragma unroll
        for (int side = 0; side < 2; ++side) {
          Weights::halves(a, {}, ring + stage * kStageBytes + side * Weights::kSlotBytes, step,
                          lane, pairs[side]);
        }
#pragma unroll
        for (int i = 0; i < 4 * kGroups; ++i) {
          unsigned fragment[4];
          fragment_of(pairs, i / kGroups, fragment);
          const unsigned* x = rows.pairs[i % kGroups][step] + i / kGroups * 2;
          multiply_add<F16>(sums[i % kGroups], fragment, x[0], x[1]);
        }
      }
      __syncwarp();
      request(stage);
      stage = stage + 1 < kStages ? stage + 1 : 0;
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        float4& total = partials[own_chunk * jobs + job][group][lane];
        const float4 before = chunk == own_chunk ? float4{} : total;
        const float (&factors)[2] = rows.factors[group];
        total = {before.x + sums[group][0] * factors[0], before.y + sums[group][1] * factors[1],
                 before.z + sums[group][2] * factors[0], before.w + sums[group][3] * factors[1]};
      }
    }
  }
  finish_jobs<Projection>(a, partials, first_job, jobs);
}

template <int kNumber = 0>
TN_INLINE void multiply_share(const Arguments& a, int cta) {
  if constexpr (kNumber + 1 < kProjections) {
    if (const int shares = Projection<kNumber>::shares(a); cta >= shares) {
      return multiply_share<kNumber + 1>(a, cta - shares);
    }
  }
  multiply<Projection<kNumber>>(a, cta);
}

TN_KERNEL(matmul_held, kThreads, 1) { multiply_share(a, blockIdx.x); }
