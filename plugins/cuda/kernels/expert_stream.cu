// INDEXED_MATMUL where experts have a few rows each, as when many sequences decode. It is bound by
// the reading of their weights.
//
// An *item* is one job of one tile of up to 8 sorted rows. A warp computes an item's whole depth on
// `mma.sync`, and runs its epilogue, so warps never meet. Each streams its chunks of weights through
// a ring of its own, which stays full from one item to the next. A CTA has neighbouring items, so
// their rows are in its L1.

extern __shared__ __align__(16) unsigned char shared[];

using Only = Projection<0>;
using Weights = Only::Weights;
constexpr int kStageBytes = 2 * Weights::kSlotBytes;

/// A place among a warp's chunks.
class Cursor {
 public:
  int chunk = 0;
  int job;
  RowRange rows;

  __device__ __forceinline__ explicit Cursor(const Arguments& a) {
    const long long items = Tile::count(a, 8);
    item_ = items * blockIdx.x / gridDim.x + threadIdx.x / 32;
    end_ = items * (blockIdx.x + 1) / gridDim.x;
    enter(a);
  }

  __device__ bool exists() const { return item_ < end_; }
  __device__ bool is_last(const Arguments& a) const {
    return (chunk + 1) * Weights::kSteps * 64 >= a.depth;
  }

  __device__ __forceinline__ void advance(const Arguments& a) {
    if (is_last(a)) {
      chunk = 0;
      item_ += kThreads / 32;
      enter(a);
    } else {
      ++chunk;
    }
  }

 private:
  __device__ __forceinline__ void enter(const Arguments& a) {
    const Tile tile = Tile::number(a, exists() ? item_ : 0, 8);
    job = tile.column_tile;
    rows = tile.rows;
  }

  int item_;
  int end_;
};

/// Asks for chunk after chunk of weights.
class Requests {
 public:
  __device__ __forceinline__ explicit Requests(const Arguments& a) : next_(a) {}

  __device__ __forceinline__ void add(const Arguments& a, unsigned char* slots) {
    if (next_.exists()) {
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        if (next_.chunk == 0) {
          chunks_[side] = {side, next_.rows.expert, first_column<Only>(next_.job, side)};
          Weights::locate(a, chunks_[side]);
        }
        chunks_[side].side = side;
        chunks_[side].number = next_.chunk;
        Weights::copy(a, chunks_[side], threadIdx.x % 32, slots + side * Weights::kSlotBytes);
      }
      next_.advance(a);
    }
    commit_copies();
  }

 private:
  Cursor next_;
  Chunk chunks_[2] = {};
};

/// Lane 4g + t gets the 16 values from 16t of a step of row g, or zeros if there are none.
TN_INLINE void read_left(const Arguments& a, const Cursor& at, int step, uint4 (&values)[2]) {
  const int row = at.rows.first + threadIdx.x % 32 / 4;
  const int k = (at.chunk * Weights::kSteps + step) * 64;
  const uint4* own =
      global<uint4>(a.left + (row & ~7) * a.left_pitch) + (row & 7) * 4 + threadIdx.x % 4 + k;
  const bool exists = row < at.rows.end && (kWholeChunks || k < a.depth);
  values[0] = exists ? own[0] : uint4{};
  values[1] = exists ? own[32] : uint4{};
}

/// Each step of `left` is replaced by that of the next chunk as soon as it is used.
TN_INLINE void multiply_chunk(const Arguments& a, const unsigned char* slots, const Cursor& next,
                              uint4 (&left)[Weights::kSteps][2], float (&sums)[2][4]) {
#pragma unroll
  for (int step = 0; step < Weights::kSteps; ++step) {
    unsigned pairs[2][8];
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      Weights::halves(a, {}, slots + side * Weights::kSlotBytes, step, threadIdx.x % 32,
                      pairs[side]);
    }
#pragma unroll
    for (int slice = 0; slice < 4; ++slice) {
      unsigned fragment[4];
      fragment_of(pairs, slice, fragment);
      const uint4& x = left[step][slice / 2];
      multiply_add<Only::Factor>(sums[slice % 2], fragment, slice % 2 == 0 ? x.x : x.z,
                                 slice % 2 == 0 ? x.y : x.w);
    }
    read_left(a, next, step, left[step]);
  }
}

TN_KERNEL(expert_stream, kThreads, 1) {
  const int lane = threadIdx.x % 32;
  unsigned char* ring = opaque(shared + threadIdx.x / 32 * kStages * kStageBytes);
  Weights::begin();
  begin_kernel();
  Requests requests(a);
#pragma unroll 1
  for (int stage = 0; stage < kStages; ++stage) {
    requests.add(a, ring + stage * kStageBytes);
  }
  Cursor here(a);
  uint4 left[Weights::kSteps][2];
#pragma unroll
  for (int step = 0; step < Weights::kSteps; ++step) {
    read_left(a, here, step, left[step]);
  }

  int stage = 0;
#pragma unroll 1
  while (here.exists()) {
    // Lane 4g + t gets the sums of column g of both sides, in rows 2t and 2t + 1.
    const int job = here.job;
    const RowRange rows{here.rows.first + lane % 4 * 2, here.rows.end, here.rows.expert};
    const SumRow own[2] = {SumRow::at(a, min(rows.first, rows.end - 1), rows.expert),
                           SumRow::at(a, min(rows.first + 1, rows.end - 1), rows.expert)};
    float sums[2][4] = {};
    Epilogue<Only> epilogues[2];
#pragma unroll 1
    do {
      if (here.is_last(a)) {
        epilogues[0].fetch(a, own[0], job, lane / 4);
        epilogues[1].fetch(a, own[1], job, lane / 4);
      }
      here.advance(a);
      await_copies<kStages - 1>();
      __syncwarp();
      multiply_chunk(a, ring + stage * kStageBytes, here, left, sums);
      __syncwarp();
      requests.add(a, ring + stage * kStageBytes);
      stage = stage + 1 < kStages ? stage + 1 : 0;
    } while (here.chunk > 0);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      Sum both[2][1] = {{sums[0][i] + sums[1][i]}, {sums[0][2 + i] + sums[1][2 + i]}};
      if (rows.first + i < rows.end) {
        epilogues[i].finish(a, both);
      }
    }
  }
}
