// Attention over 16-bit keys and values on `mma.sync`. Tiles of kTileKeys keys pass through a ring
// in shared memory. A warp takes 16 rows. With many rows each warp has rows of its own; with few,
// the kKeyWarps warps share them, and each takes a part of every tile. An FP8 cache is widened
// to f16 in shared memory.
//
// Generated: CACHE_BYTES, key_address and value_address.

extern __shared__ __align__(16) unsigned char shared[];

constexpr int kWarpKeys = kTileKeys / kKeyWarps;
// 16 more bytes put neighbouring rows in other banks.
constexpr int kKeyPitch = kKeySize * 2 + 16;
constexpr int kValuePitch = kValueSize * 2 + 16;
constexpr int kStageBytes = kTileKeys * (kKeyPitch + kValuePitch);

constexpr int kLanesPerKey = 8;
constexpr int kKeysAtOnce = kThreads / kLanesPerKey;
constexpr int kPieceColumns = 16 / CACHE_BYTES;

/// Calls `visit` with the first column of each of this thread's 16-byte pieces of a row.
template <int kPadded, class Visit>
TN_INLINE void each_piece(Visit visit) {
#pragma unroll
  for (int from = 0; from < kPadded; from += kLanesPerKey * kPieceColumns) {
    const int column = from + threadIdx.x % kLanesPerKey * kPieceColumns;
    if (kPadded % (kLanesPerKey * kPieceColumns) == 0 || column < kPadded) {
      visit(column);
    }
  }
}

template <int kPadded>
TN_INLINE void copy_row(unsigned char* target, long long source, int size, bool wanted) {
  each_piece<kPadded>([&](int column) {
    copy_async(target + column * 2, source + (column < size ? column * CACHE_BYTES : 0),
               column < size && wanted);
  });
}

/// Keys past the split's end, and columns past a head's, become zeros.
TN_INLINE void copy_tile(const Arguments& a, const Work& work, int tile) {
  unsigned char* keys = shared + tile % kStages * kStageBytes;
  unsigned char* values = keys + kTileKeys * kKeyPitch;
  const int first = work.begin + tile * kTileKeys;
  if (first < work.end) {
    // The pages are all looked up before any copy waits for one.
    KeyPlace places[kTileKeys / kKeysAtOnce];
#pragma unroll
    for (int i = 0; i < kTileKeys / kKeysAtOnce; ++i) {
      const int key = first + i * kKeysAtOnce + threadIdx.x / kLanesPerKey;
      places[i] = locate_key(a, work.batch, min(key, work.end - 1));
    }
#pragma unroll
    for (int i = 0; i < kTileKeys / kKeysAtOnce; ++i) {
      const int row = i * kKeysAtOnce + threadIdx.x / kLanesPerKey;
      const auto [page, in_page] = places[i];
      copy_row<kKeySize>(keys + row * kKeyPitch, key_address(a, page, in_page, work.group),
                         KEY_SIZE, first + row < work.end);
      copy_row<kValueSize>(values + row * kValuePitch, value_address(a, page, in_page, work.group),
                           VALUE_SIZE, first + row < work.end);
    }
  }
  commit_copies();
}

#if CACHE_BYTES == 1
/// A piece of FP8 codes lies where its f16 values start.
template <int kPadded>
TN_INLINE void widen_row(unsigned char* row) {
  each_piece<kPadded>([&](int column) {
    uint4* place = (uint4*)(row + column * 2);
    const uint4 codes = place[0];
    const auto widened = [](unsigned low, unsigned high) {
      return uint4{widen_pair<E4M3>(low, 0), widen_pair<E4M3>(low, 1), widen_pair<E4M3>(high, 0),
                   widen_pair<E4M3>(high, 1)};
    };
    place[0] = widened(codes.x, codes.y);
    place[1] = widened(codes.z, codes.w);
  });
}

/// Each thread widens what it has copied, so no barrier stands between the two.
TN_INLINE void widen_tile(int tile) {
  unsigned char* keys = shared + tile % kStages * kStageBytes;
#pragma unroll
  for (int i = 0; i < kTileKeys / kKeysAtOnce; ++i) {
    const int row = i * kKeysAtOnce + threadIdx.x / kLanesPerKey;
    widen_row<kKeySize>(keys + row * kKeyPitch);
    widen_row<kValueSize>(keys + kTileKeys * kKeyPitch + row * kValuePitch);
  }
}
#else
TN_INLINE void widen_tile(int) {}
#endif

/// Brings the first keys into L2 while the kernel before still runs. The length and the pages may
/// be stale, which does no harm.
TN_INLINE void prefetch_keys(const Arguments& a) {
#if PART != 0
  // Stale starts would stay in this multiprocessor's cache. In decoding they are not read.
  if (a.queries != a.batches) {
    return;
  }
#endif
  const Work work(a, blockIdx.x);
  if (work.split >= work.splits) {
    return;
  }
  for (int key = work.begin + threadIdx.x; key < min(work.end, work.begin + kUnsplitKeys);
       key += kThreads) {
    const auto [page, row] = locate_key<volatile int>(a, work.batch, key);
    for (int column = 0; column < max(KEY_SIZE, VALUE_SIZE); column += 64 / CACHE_BYTES) {
      prefetch(key_address(a, page, row, work.group) + min(column, KEY_SIZE - 1) * CACHE_BYTES);
      prefetch(value_address(a, page, row, work.group) + min(column, VALUE_SIZE - 1) * CACHE_BYTES);
    }
  }
}

TN_INLINE void attend(const Arguments& a, const Work& work, FragmentRows& rows, int first_key,
                      const unsigned char* keys, const unsigned char* values) {
  const int lane = threadIdx.x % 32;
  float scores[kWarpKeys / 2] = {};
#pragma unroll
  for (int slice = 0; slice < kKeySize / 16; ++slice) {
#pragma unroll
    for (int key = 0; key < kWarpKeys; key += 16) {
      unsigned b[4];
      load_matrices<false>(
          keys + (key + lane / 16 * 8 + lane % 8) * kKeyPitch + slice * 32 + lane / 8 % 2 * 16, b);
      multiply_add<Key>(scores + key / 2, rows.queries[slice], b[0], b[1]);
      multiply_add<Key>(scores + key / 2 + 4, rows.queries[slice], b[2], b[3]);
    }
  }
  float kept[2];
  rows.weigh(a, work, first_key, scores, kept);
  if (__any_sync(kAllLanes, kept[0] != 1 || kept[1] != 1)) {
    rows.rescale(kept);
  }
#pragma unroll
  for (int key = 0; key < kWarpKeys; key += 16) {
    unsigned weights[4];
    FragmentRows::round_weights(scores + key / 2, weights);
#pragma unroll
    for (int column = 0; column < kValueSize; column += 16) {
      unsigned b[4];
      load_matrices<true>(values + (key + lane % 16) * kValuePitch + column * 2 + lane / 16 * 16,
                          b);
      multiply_add<Value>(rows.sums + column / 2, weights, b[0], b[1]);
      multiply_add<Value>(rows.sums + column / 2 + 4, weights, b[2], b[3]);
    }
  }
}

TN_KERNEL(attention_tiled, kThreads) {
  if constexpr (TN_TIER >= 90 && kKeyWarps > 1) {
    prefetch_keys(a);
  }
  begin_kernel();
  const Work work(a, blockIdx.x);
  if (work.split >= work.splits) {
    return;
  }
  const int warp = threadIdx.x / 32;
#pragma unroll 1
  for (int tile = 0; tile < kStages - 1; ++tile) {
    copy_tile(a, work, tile);
  }
  FragmentRows rows(a, work, warp / kKeyWarps * 16);

  const int own_key = warp % kKeyWarps * kWarpKeys;
#pragma unroll 1
  for (int tile = 0; work.begin + tile * kTileKeys < work.end; ++tile) {
    if constexpr (kStages > 1) {
      await_copies<kStages - 2>();
      widen_tile(tile);
    }
    __syncthreads();
    copy_tile(a, work, tile + kStages - 1);
    if constexpr (kStages == 1) {
      await_copies<0>();
      widen_tile(tile);
      __syncthreads();
    }
    const unsigned char* keys = shared + tile % kStages * kStageBytes;
    const int first_key = work.begin + tile * kTileKeys + own_key;
    if (first_key < work.end) {
      attend(a, work, rows, first_key, keys + own_key * kKeyPitch,
             keys + kTileKeys * kKeyPitch + own_key * kValuePitch);
    }
  }

  if constexpr (kKeyWarps == 1) {
    rows.store(a, work);
  } else {
    __syncthreads();
    rows.leave_parts(work, (Part*)shared + warp * kRows);
    __syncthreads();
    finish_rows<kKeyWarps>(a, work, (Part*)shared);
  }
}
