// Sorts the rows of INDEXED_MATMUL by expert, and cuts each expert's rows into tiles. A CTA has a
// thread for each expert. It counts all rows, so that it needs nothing of another CTA, and then
// places its own share of them. Atomics decide the order among those, which changes no result.
//
//   places  for each row, its place in the sorted list
//   sorted  for each place, its row. One that has no expert goes with expert 0, and has kNoExpert
//   tiles   their number, and then for each its expert, its first place and its end
//
// Generated: index_at.

/// The sums over the threads before this one.
TN_INLINE int2 sums_before(int2 own) {
  __shared__ int2 of_warp[32];
  const int lane = threadIdx.x % 32;
  const auto scan = [&](int2 sums) {
#pragma unroll
    for (int gap = 1; gap < 32; gap *= 2) {
      const int2 other{__shfl_up_sync(kAllLanes, sums.x, gap),
                       __shfl_up_sync(kAllLanes, sums.y, gap)};
      sums = lane >= gap ? int2{sums.x + other.x, sums.y + other.y} : sums;
    }
    return sums;
  };
  const int2 in_warp = scan(own);
  if (lane == 31) {
    of_warp[threadIdx.x / 32] = in_warp;
  }
  __syncthreads();
  const int2 earlier = scan(lane < threadIdx.x / 32 ? of_warp[lane] : int2{});
  return {__shfl_sync(kAllLanes, earlier.x, 31) + in_warp.x - own.x,
          __shfl_sync(kAllLanes, earlier.y, 31) + in_warp.y - own.y};
}

/// Calls `visit(row, expert, mark)` for this thread's rows in a range, several loads at a time.
template <class Visit>
TN_INLINE void each_row(const Arguments& a, int begin, int end, Visit visit) {
  constexpr int kAtOnce = 8;
#pragma unroll 1
  for (int first = begin + threadIdx.x; first < end; first += kAtOnce * kThreads) {
    unsigned indices[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      indices[i] = index_at(a, min(first + i * kThreads, end - 1));
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (const int row = first + i * kThreads; row < end) {
        const bool exists = indices[i] < a.experts;
        visit(row, exists ? indices[i] : 0, exists ? 0 : kNoExpert);
      }
    }
  }
}

TN_KERNEL(expert_order, kThreads) {
  __shared__ int counts[kThreads];
  __shared__ int next_places[kThreads];
  counts[threadIdx.x] = next_places[threadIdx.x] = 0;
  const int begin = (long long)a.rows * blockIdx.x / gridDim.x;
  const int end = (long long)a.rows * (blockIdx.x + 1) / gridDim.x;
  __syncthreads();
  begin_kernel();
  each_row(a, 0, a.rows, [&](int row, int expert, int) {
    atomicAdd((row < begin ? next_places : counts) + expert, 1);
  });
  __syncthreads();

  const int count = counts[threadIdx.x] + next_places[threadIdx.x];
  const int tiles = divide_up(count, a.tile_rows);
  const auto [first_place, first_tile] = sums_before({count, tiles});
  next_places[threadIdx.x] += first_place;
  // A tile decodes its weights however few its rows are, so an expert's tiles are about equal.
  const int height = min(divide_up(divide_up(count, max(tiles, 1)), 32) * 32, a.tile_rows);
  int4* table = global<int4>(a.tiles);
  for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    table[1 + first_tile + tile] = {(int)threadIdx.x, first_place + tile * height,
                                    first_place + min((tile + 1) * height, count)};
  }
  if (blockIdx.x == 0 && threadIdx.x == kThreads - 1) {
    table[0].x = first_tile + tiles;
  }
  __syncthreads();

  each_row(a, begin, end, [&](int row, int expert, int mark) {
    const int place = atomicAdd(next_places + expert, 1);
    global<int>(a.places)[row] = place;
    global<int>(a.sorted)[place] = row | mark;
  });
}
