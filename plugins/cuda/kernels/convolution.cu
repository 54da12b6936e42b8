// CONVOLUTION on tensor cores. All threads copy steps of their tile's windows and filters into a
// ring in shared memory, 16 bytes at a time, with zeros for the taps outside of the input. Each
// warp sums 16 rows of every kBlockRows by all the tile's filters: with `wgmma`, or else with
// `mma.sync`, whose sums lie in the same lanes.
//
// Generated: with `wgmma`, product.

constexpr int kStepDepth = 64;
constexpr int kLineBytes = 2 * kStepDepth;
constexpr int kLinesAtOnce = kThreads / 8;
constexpr int kBlockRows = kThreads / 2;
constexpr int kBlocks = TILE_ROWS / kBlockRows;
constexpr int kStageBytes = (TILE_ROWS + TILE_FILTERS) * kLineBytes;
/// The products that may still run when a warp goes on to the next step.
constexpr int kPending = TN_TIER >= 90 && kStages > 3 ? 1 : 0;
constexpr int kAhead = kStages - 1 - kPending;

extern __shared__ __align__(1024) unsigned char shared[];

using Sums = float[kBlocks][TILE_FILTERS / 2];

/// Where an octet of a line lies. The swizzle is the one that `wgmma` undoes.
TN_INLINE int place_of(int line, int octet) { return line * kLineBytes + (octet ^ line % 8) * 16; }

/// A thread's part of the copies: one octet of some lines.
class Loader {
 public:
  __device__ __forceinline__ Loader(const Arguments& a, const WindowTile& tile)
      : k_(tile.first_step * kStepDepth + threadIdx.x % 8 * 8),
        end_(min(tile.end_step * kStepDepth, a.depth)) {
#pragma unroll
    for (int i = 0; i < kRowLines; ++i) {
      corners_[i] = corner_of(a, min(tile.first_row + line(i), a.rows - 1));
      rows_[i] = offset_of(a, corners_[i]) + tile.group * a.channels;
    }
#pragma unroll
    for (int i = 0; i < kFilterLines; ++i) {
      filters_[i] = tile.group * a.group_stride +
                    min(tile.first_filter + line(i), a.filters - 1) * a.filter_stride;
    }
  }

  __device__ __forceinline__ void copy_step(const Arguments& a, int stage) {
    if (k_ - (int)threadIdx.x % 8 * 8 < end_) {
      unsigned char* target = shared + stage * kStageBytes + place_of(line(0), threadIdx.x % 8);
      const Depth depth = TAPS_Z * TAPS_Y * TAPS_X == 1 ? Depth{0, k_} : depth_at(a, k_);
      const Point tap = tap_of(depth.tap);
      const tn_index distance = offset_of(a, tap) + depth.channel;
#pragma unroll
      for (int i = 0; i < kRowLines; ++i) {
        const bool wanted = k_ < end_ && is_inside(a, moved(corners_[i], tap));
        copy_async(target + i * kLinesAtOnce * kLineBytes,
                   a.x + 2ll * (wanted ? rows_[i] + distance : 0), wanted);
      }
#pragma unroll
      for (int i = 0; i < kFilterLines; ++i) {
        copy_async(target + (TILE_ROWS + i * kLinesAtOnce) * kLineBytes,
                   a.weights + 2ll * (k_ < end_ ? filters_[i] + k_ : 0), k_ < end_);
      }
    }
    commit_copies();
    k_ += kStepDepth;
  }

 private:
  static constexpr int kRowLines = TILE_ROWS / kLinesAtOnce;
  static constexpr int kFilterLines = TILE_FILTERS / kLinesAtOnce;

  TN_INLINE int line(int i) { return i * kLinesAtOnce + threadIdx.x / 8; }

  int k_;
  int end_;
  Point corners_[kRowLines];
  tn_index rows_[kRowLines];
  tn_index filters_[kFilterLines];
};

#if TN_TIER >= 90
TN_INLINE void multiply_step(const unsigned char* stage, Sums& sums) {
  const auto filters = describe_tile(stage + TILE_ROWS * kLineBytes);
  const auto rows = describe_tile(stage + threadIdx.x / 128 * 64 * kLineBytes);
  begin_products();
#pragma unroll
  for (int slice = 0; slice < 4; ++slice) {
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      product(sums[block], rows + block * (kBlockRows * kLineBytes / 16) + 2 * slice,
              filters + 2 * slice, true);
    }
  }
  commit_products();
}
#else
TN_INLINE void multiply_step(const unsigned char* stage, Sums& sums) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int slice = 0; slice < 4; ++slice) {
    unsigned rows[kBlocks][4];
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      const int line = block * kBlockRows + threadIdx.x / 32 * 16 + lane % 16;
      load_matrices<false>(stage + place_of(line, 2 * slice + lane / 16), rows[block]);
    }
#pragma unroll
    for (int first = 0; first < TILE_FILTERS; first += 16) {
      const int line = TILE_ROWS + first + lane / 16 * 8 + lane % 8;
      unsigned filters[4];
      load_matrices<false>(stage + place_of(line, 2 * slice + lane / 8 % 2), filters);
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        multiply_add<Factor>(sums[block] + first / 2, rows[block], filters[0], filters[1]);
        multiply_add<Factor>(sums[block] + first / 2 + 4, rows[block], filters[2], filters[3]);
      }
    }
  }
}
#endif

TN_INLINE void multiply(const Arguments& a, const WindowTile& tile, Sums& sums) {
  Loader loader(a, tile);
  await_predecessor();
#pragma unroll
  for (int stage = 0; stage < kAhead; ++stage) {
    loader.copy_step(a, stage);
  }
  int stage = 0;
  int next = kAhead;
#pragma unroll 1
  for (int step = tile.first_step; step < tile.end_step; ++step) {
    await_copies<kAhead - 1>();
#if TN_TIER >= 90
    publish_to_copy_engine();
    __syncthreads();
    multiply_step(shared + stage * kStageBytes, sums);
    loader.copy_step(a, next);
    await_products<kPending>();
#else
    __syncthreads();
    loader.copy_step(a, next);
    multiply_step(shared + stage * kStageBytes, sums);
#endif
    stage = stage + 1 == kStages ? 0 : stage + 1;
    next = next + 1 == kStages ? 0 : next + 1;
  }
#if TN_TIER >= 90
  await_products<0>();
#pragma unroll
  for (auto& block : sums) {
    pin(block);
  }
#endif
}

/// A warp turns its sums in shared memory, kSpan filters at a time, so that each lane has runs of
/// neighbours.
constexpr int kSpan = TILE_FILTERS < 64 ? TILE_FILTERS : 64;
constexpr int kSpanPitch = kSpan + 8;
constexpr int kRunsInRow = kSpan / RUN_WIDTH;
/// The runs of a lane whose loads are under way together.
constexpr int kTogether = kRunsInRow / 2 < 4 ? kRunsInRow / 2 : 4;

TN_INLINE void finish_span(const Arguments& a, const WindowTile& tile, const float* span,
                           int first_row, int first_filter) {
#pragma unroll 1
  for (int first = threadIdx.x % 32; first < 16 * kRunsInRow; first += 32 * kTogether) {
    Results results[kTogether];
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      const int row = (unsigned)(first + 32 * i) / kRunsInRow;
      const int number = (unsigned)(first + 32 * i) % kRunsInRow * RUN_WIDTH;
      auto run = *(const Run<float, RUN_WIDTH>*)(span + row * kSpanPitch + number);
      results[i] = results_at(tile, first_row + row, first_filter + number, run.at);
    }
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      const int row = (unsigned)(first + 32 * i) / kRunsInRow;
      const int number = (unsigned)(first + 32 * i) % kRunsInRow * RUN_WIDTH;
      store_at(tile, first_row + row, first_filter + number, results[i])
    }
  }
}

TN_KERNEL(convolution, kThreads, kResident) {
  admit_successor();
  const WindowTile tile = tile_of(a, blockIdx.x, kStepDepth);
  Sums sums = {};
#if TN_TIER >= 90
#pragma unroll
  for (auto& block : sums) {
    pin(block);
  }
#endif
  multiply(a, tile, sums);
  __syncthreads();
  const int lane = threadIdx.x % 32;
  float* span = (float*)shared + threadIdx.x / 32 * 16 * kSpanPitch;
#pragma unroll
  for (int part = 0; part < kBlocks * TILE_FILTERS / kSpan; ++part) {
    const int block = part / (TILE_FILTERS / kSpan);
    const int first = part % (TILE_FILTERS / kSpan) * kSpan;
#pragma unroll
    for (int i = 0; i < kSpan / 2; i += 2) {
      *(float2*)(span + (lane / 4 + i % 4 * 4) * kSpanPitch + i / 4 * 8 + lane % 4 * 2) = {
          sums[block][first / 2 + i], sums[block][first / 2 + i + 1]};
    }
    __syncwarp();
    finish_span(a, tile, span, block * kBlockRows + threadIdx.x / 32 * 16, first);
    __syncwarp();
  }
}
