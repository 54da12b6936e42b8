// A matmul that rounds no operand, for any type, scheme and strides. A CTA computes kTileRows rows
// of one job, a warp 32 of them, and a thread 8 rows of 4 columns on each side. Where the rows are
// too few for all four warps, these share the depth too, and add their sums at the end.
//
// Both sides pass through shared memory a *slab* at a time, widened to Sum, while the next slab is
// read into registers. Where tiles are few, kSplits CTAs share the depth of each.
//
// Generated: read_left, and each projection's kReadsAcross.

constexpr int kRowWarps = kTileRows / 32;
constexpr int kDepthWarps = 4 / kRowWarps;
constexpr int kSlab = kDepthWarps == 4 ? 32 : 16;

template <int kLines>
using Slab = Sum[kSlab][kLines];

union Shared {
  struct {
    Slab<kTileRows> left;
    Slab<2 * kSpan> right;
  } slabs[2];
  Sum parts[3][64][32];
  Slice slices[2];
};

/// Where a row or column lies at one depth of a slab, so that transposing hits no bank twice.
TN_INLINE int swizzled(int line, int depth) { return line ^ depth / 4 * (128 / kSlab); }

/// This thread's share of a slab of kLines rows or columns. Neighbouring threads read along the
/// depth, or with kAcross, neighbouring lines.
template <int kLines, int kRun, bool kAcross>
struct Share {
  static constexpr int kRuns = kLines * kSlab / kRun / kThreads;
  Sum values[kRuns][kRun];

  TN_INLINE int line(int run) {
    return kAcross ? threadIdx.x % kLines : (run * kThreads + threadIdx.x) / (kSlab / kRun);
  }
  TN_INLINE int depth(int run) {
    return (kAcross ? (run * kThreads + threadIdx.x) / kLines : threadIdx.x % (kSlab / kRun)) *
           kRun;
  }

  template <class Read>
  __device__ __forceinline__ void fetch(const Arguments& a, int k, Read read) {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      read(line(run), min(k + depth(run), a.depth - kRun), values[run]);
    }
  }

  /// What was fetched for depths past the end is of the last run.
  __device__ __forceinline__ void clear_tail(const Arguments& a, int k) {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      if (k + depth(run) >= a.depth) {
        memset(values[run], 0, sizeof(values[run]));
      }
    }
  }

  __device__ __forceinline__ void deposit(Slab<kLines>& slab) const {
#pragma unroll
    for (int i = 0; i < kRuns * kRun; ++i) {
      const int first = depth(i / kRun);
      slab[first + i % kRun][swizzled(line(i / kRun), first)] = values[i / kRun][i % kRun];
    }
  }
};

/// A thread's sums: rows `row` to `row + 3` and 16 further, by columns from `place` on each side.
struct Block {
  const int warp = threadIdx.x / 32;
  const int row = threadIdx.x % 32 / 8 * 4;
  const int place = threadIdx.x % 8 * 4;
  Sum sums[8][8] = {};

  __device__ __forceinline__ void add(const Slab<kTileRows>& left, const Slab<2 * kSpan>& right) {
    constexpr int kOwnDepth = kSlab / kDepthWarps;
    const int first = warp / kRowWarps * kOwnDepth;
    const int own_row = swizzled(warp % kRowWarps * 32 + row, first);
    const int own_place = swizzled(place, first);
#pragma unroll
    for (int k = 0; k < kOwnDepth; ++k) {
      Run<Sum, 4> x[2];
      Run<Sum, 4> w[2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        x[half] = *(const Run<Sum, 4>*)&left[first + k][swizzled(own_row ^ half * 16, k)];
        w[half] = *(const Run<Sum, 4>*)&right[first + k][swizzled(own_place, k) + half * kSpan];
      }
#pragma unroll
      for (int i = 0; i < 64; ++i) {
        sums[i / 8][i % 8] += x[i / 32].at[i / 8 % 4] * w[i / 4 % 2].at[i % 4];
      }
    }
  }

  /// Leaves the whole sums with the first kRowWarps warps.
  __device__ __forceinline__ void gather(Sum (&parts)[3][64][32]) {
    if (warp >= kRowWarps) {
#pragma unroll
      for (int i = 0; i < 64; ++i) {
        parts[warp - kRowWarps][i][threadIdx.x % 32] = sums[i / 8][i % 8];
      }
    }
    __syncthreads();
#pragma unroll 1
    for (int other = warp; warp < kRowWarps && other < 4 - kRowWarps; other += kRowWarps) {
#pragma unroll
      for (int i = 0; i < 64; ++i) {
        sums[i / 8][i % 8] += parts[other][i][threadIdx.x % 32];
      }
    }
    __syncthreads();
  }

  __device__ __forceinline__ void deposit(Slice& slice) const {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      Run<Sum, 4> run;
      memcpy(run.at, &sums[i / 2][i % 2 * 4], sizeof(run));
      *(Run<Sum, 4>*)&slice[row + i / 8 * 16 + i / 2 % 4][i % 2 * kSpan + place] = run;
    }
  }
};

#ifdef TN_JOINS_IN_MEMORY
/// The tile is one slice. Its threads share that evenly, and the last CTA to arrive finishes it.
template <class Projection>
TN_INLINE void join_and_drain(const Arguments& a, const Tile& tile, const Block& block,
                              Shared& shared) {
  Sum own[kSliceRows * 2 * kSpan / kThreads];
  constexpr int kCount = sizeof(own) / sizeof(Sum);
  const auto own_part = [](Slice& slice) {
    return &slice[threadIdx.x % kSliceRows][threadIdx.x / kSliceRows * kCount];
  };
  if (block.warp == 0) {
    block.deposit(shared.slices[1]);
  }
  __syncthreads();
  memcpy(own, own_part(shared.slices[1]), sizeof(own));
  if (join_in_memory(a.parts, a.counters, blockIdx.x / kSplits, own)) {
    drain<Projection, kTileRows>(a, shared.slices, tile.column_tile, tile.rows,
                                 [&](int, Slice& slice) { memcpy(own_part(slice), own, sizeof(own)); });
  }
}
#endif

template <class Projection>
TN_INLINE void multiply(const Arguments& a, const Tile& tile, Shared& shared) {
  Share<kTileRows, kLeftWidth, false> left;
  Share<2 * kSpan, Projection::kReadWidth, Projection::kReadsAcross> right;
  const auto fetch = [&](int k) {
    left.fetch(a, k, [&](int line, int from, Sum(&run)[kLeftWidth]) {
      read_left(a, min(tile.rows.first + line, tile.rows.end - 1), from, run);
    });
    right.fetch(a, k, [&](int line, int from, Sum(&run)[Projection::kReadWidth]) {
      const int column = first_column<Projection>(tile.column_tile, line / kSpan) + line % kSpan;
      Projection::read(a, line / kSpan, tile.batch, min(column, Projection::columns(a) - 1), from,
                       run);
    });
  };
  Block block;
  const auto [first, end] = own_depths<kSlab>(a);
  if (first < end) {
    fetch(first);
  }
#pragma unroll 1
  for (int k = first; k < end; k += kSlab) {
    auto& slabs = shared.slabs[k / kSlab % 2];
    if (k + kSlab > a.depth) {
      left.clear_tail(a, k);
      right.clear_tail(a, k);
    }
    left.deposit(slabs.left);
    right.deposit(slabs.right);
    __syncthreads();
    if (k + kSlab < end) {
      fetch(k + kSlab);
    }
    block.add(slabs.left, slabs.right);
  }
  __syncthreads();
  if constexpr (kDepthWarps > 1) {
    block.gather(shared.parts);
  }
#ifdef TN_JOINS_IN_MEMORY
  join_and_drain<Projection>(a, tile, block, shared);
#else
  drain<Projection, kTileRows>(a, shared.slices, tile.column_tile, tile.rows,
                               [&](int number, Slice& slice) {
                                 if (block.warp == number) {
                                   block.deposit(slice);
                                 }
                               });
#endif
}

template <int kNumber = 0>
TN_INLINE void multiply_share(const Arguments& a, Tile tile, Shared& shared) {
  if constexpr (kNumber + 1 < kProjections) {
    if (const int shares = Projection<kNumber>::shares(a); tile.column_tile >= shares) {
      tile.column_tile -= shares;
      return multiply_share<kNumber + 1>(a, tile, shared);
    }
  }
  multiply<Projection<kNumber>>(a, tile, shared);
}

TN_KERNEL(matmul_exact, kThreads, kResidentCtas) {
  __shared__ __align__(16) Shared shared;
  begin_kernel();
  multiply_share(a, Tile::number(a, blockIdx.x / kSplits, kTileRows), shared);
}
