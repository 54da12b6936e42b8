// The end of a tiled matmul. A *warpgroup* of 128 threads holds the sums of one job for many rows,
// in whatever order its products left them. They pass through shared memory a *slice* of rows at a
// time, so that the epilogue exists once in the code, and its loads and stores are coalesced.

constexpr int kWarpgroupSize = 128;
constexpr int kSliceRows = 32;
constexpr int kSlicePitch = 2 * kSpan + 4;  // spreads a fragment over all banks

using Slice = Sum[kSliceRows][kSlicePitch];

/// The rows of a tile, counted through all batches. With TN_SORTED they are places in the sorted
/// list.
struct RowRange {
  int first;
  int end;
  int expert = 0;
};

TN_INLINE void sync_warpgroup() {
  asm volatile("bar.sync %0, %1;" ::"r"(1 + threadIdx.x / kWarpgroupSize), "n"(kWarpgroupSize)
               : "memory");
}

TN_INLINE bool any_of_warpgroup(bool holds) {
  unsigned any = holds;
  asm volatile(
      "{ .reg .pred any; setp.ne.u32 any, %0, 0; bar.red.or.pred any, %1, %2, any;"
      " selp.u32 %0, 1, 0, any; }"
      : "+r"(any)
      : "r"(1 + threadIdx.x / kWarpgroupSize), "n"(kWarpgroupSize)
      : "memory");
  return any != 0;
}

/// `deposit(number, slice)` writes this thread's sums of a slice. The two slices take turns, so one
/// barrier for each is enough. The epilogue's inputs are fetched a pass before they are needed.
template <class Projection, int kTileRows, class Deposit>
TN_INLINE void drain(const Arguments& a, Slice* slices, int job, const RowRange& rows, Deposit deposit) {
  constexpr int kWidth = Projection::kWidth;
  constexpr int kRuns = kSpan / kWidth;
  constexpr int kRowsAtOnce = kWarpgroupSize / kRuns;
  constexpr int kBatch = 2;
  const int offset = threadIdx.x % kRuns * kWidth;
  const int own_row = threadIdx.x % kWarpgroupSize / kRuns;
  Epilogue<Projection> next[kBatch];
  const auto fetch = [&](int start) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int place = min(rows.first + start + own_row + i * kRowsAtOnce, rows.end - 1);
      next[i].fetch(a, SumRow::at(a, place, rows.expert), job, offset);
    }
  };
  fetch(0);
#pragma unroll 1
  for (int start = 0; start < rows.end - rows.first; start += kBatch * kRowsAtOnce) {
    Slice& slice = slices[start / kSliceRows % 2];
    if (kBatch * kRowsAtOnce == kSliceRows || start % kSliceRows == 0) {
#pragma unroll
      for (int known = 0; known < divide_up(kTileRows, kSliceRows); ++known) {
        if (known == start / kSliceRows) {
          deposit(known, slice);
        }
      }
      sync_warpgroup();
    }
    const Epilogue<Projection> epilogues[kBatch] = {next[0], next[1]};
    if (kTileRows > kBatch * kRowsAtOnce) {
      fetch(start + kBatch * kRowsAtOnce);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int row = start + own_row + i * kRowsAtOnce;
      Sum sums[2][kWidth];
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const auto run = *(const Run<Sum, kWidth>*)&slice[row % kSliceRows][side * kSpan + offset];
        memcpy(sums[side], run.at, sizeof(run));
      }
      if (rows.first + row < rows.end) {
        epilogues[i].finish(a, sums);
      }
    }
  }
  sync_warpgroup();
}

/// For the sums that tensor cores leave, with weights as their left side: lane 4g + t holds rows 2t
/// and 2t + 1 of each 8, at the job's places `place + g` and `gap` further.
template <class Projection, int kCount>
TN_INLINE void drain_fragments(const Arguments& a, Slice* slices, int job, const RowRange& rows,
                               const Sum (&sums)[kCount], int place, int gap) {
  const int lane = threadIdx.x % 32;
  drain<Projection, 2 * kCount>(a, slices, job, rows, [&](int number, Slice& slice) {
#pragma unroll
    for (int i = 0; i < 16 && number * 16 + i < kCount; ++i) {
      slice[i / 4 * 8 + lane % 4 * 2 + i % 2][place + i / 2 % 2 * gap + lane / 4] =
          sums[number * 16 + i];
    }
  });
}

/// Which tile a CTA computes. Tiles are walked in bands of rows, so that the CTAs that run
/// together share both their sides in L2.
struct Tile {
  int batch;
  int column_tile;
  RowRange rows;

#if TN_SORTED
  /// From the table of expert_order.cu.
  TN_INLINE int count(const Arguments& a, int) { return global<int>(a.tiles)[0] * a.shares; }

  TN_INLINE Tile number(const Arguments& a, int index, int) {
    const int4 entry = global<int4>(a.tiles)[1 + index / a.shares];
    return {entry.x, index % a.shares, {entry.y, entry.z, entry.x}};
  }
#else
  /// Of one batch.
  TN_INLINE int count(const Arguments& a, int tile_rows) {
    return divide_up(a.rows, tile_rows) * a.shares;
  }

  TN_INLINE Tile number(const Arguments& a, int index, int tile_rows) {
    const int band_tiles = 2048 / tile_rows;
    const int row_tiles = divide_up(a.rows, tile_rows);
    const int batch = index / (row_tiles * a.shares);
    index -= batch * row_tiles * a.shares;
    const int band = index / (band_tiles * a.shares);
    index -= band * band_tiles * a.shares;
    const int height = min(band_tiles, row_tiles - band * band_tiles);
    const int first = (band * band_tiles + index % height) * tile_rows;
    const int base = batch * a.rows;
    return {batch, index / height, {base + first, base + min(first + tile_rows, a.rows)}};
  }
#endif
};
