// A matmul of a few rows against a few rows of f32 weights, such as a router's. It is bound by
// latency, so it is spread thin: a CTA has kJobs of the SDK's jobs of one row, and makes that row
// for itself. Its weights are in registers before the kernel that makes the row has ended.
//
// Generated: what the SDK's define_jobs and define_row_steps give, and load_weights.

/// The sums of both sides of each job, and last the row's squares.
constexpr int kSums = 2 * kJobs + 1;

TN_INLINE int column_of(int run) { return (run * kThreads + threadIdx.x) * WIDTH; }

/// Gives every thread all totals.
TN_INLINE void add_over_cta(float (&sums)[kSums]) {
  __shared__ float of_warp[kSums][kThreads / 32];
#pragma unroll
  for (int i = 0; i < kSums; ++i) {
    of_warp[i][threadIdx.x / 32] = sum_over<32>(sums[i]);
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kSums; ++i) {
    sums[i] = sum_over<kThreads / 32>(of_warp[i][threadIdx.x % (kThreads / 32)]);
  }
}

TN_KERNEL(matmul_narrow, kThreads) {
  const int row = blockIdx.x / a.tiles;
  const int tile = blockIdx.x % a.tiles;
  const int projection = projection_of(a, tile);
  const int first = first_job(a, tile);
  float weights[2 * kJobs][kRuns][WIDTH];
#pragma unroll
  for (int i = 0; i < 2 * kJobs * kRuns; ++i) {
    load_weights(a, projection, i / kRuns % 2, 0, first + i / kRuns / 2, column_of(i % kRuns),
                 weights[i / kRuns][i % kRuns]);
  }
  prefetch_affine(a, threadIdx.x);
  begin_kernel();

  float x[kRuns][WIDTH];
  float sums[kSums] = {};
#pragma unroll
  for (int run = 0; run < kRuns; ++run) {
    // Loads past the end read column 0 and are dropped, so that none waits behind a branch.
    const bool inside = column_of(run) < a.depth;
    read_run(a, row, inside ? column_of(run) : 0, inside && tile == 0, x[run]);
#pragma unroll
    for (const float value : x[run]) {
      sums[kSums - 1] += inside ? value * value : 0;
    }
    apply_affine(a, inside ? column_of(run) : 0, x[run]);
#pragma unroll
    for (int i = 0; i < 2 * kJobs * WIDTH; ++i) {
      sums[i / WIDTH] += (inside ? x[run][i % WIDTH] : 0) * weights[i / WIDTH][run][i % WIDTH];
    }
  }
  add_over_cta(sums);
  const float factor = ROW_OP == OP_RMS_NORM ? rsqrtf(sums[kSums - 1] / a.depth + a.epsilon) : 1;

  float own[2] = {};
#pragma unroll
  for (int i = 0; i < 2 * kJobs; ++i) {
    own[i % 2] = i / 2 == threadIdx.x ? sums[i] * factor : own[i % 2];
  }
  if (threadIdx.x < kJobs && first + threadIdx.x < jobs_of(a, projection)) {
    finish_job(a, projection, 0, row, first + threadIdx.x, own[0], own[1]);
  }
#pragma unroll
  for (int run = 0; run < kRuns; ++run) {
    if (tile == a.tiles - 1 && column_of(run) < a.depth) {
#pragma unroll
      for (float& value : x[run]) {
        value *= factor;
      }
      write_run(a, row, column_of(run), x[run]);
    }
  }
}
