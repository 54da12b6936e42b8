// Attention over 16-bit keys and values on `mma.sync`. Tiles of kTileKeys keys pass through a ring
// in shared memory. A warp takes 16 rows. With many rows each warp has rows of its own; with few,
// the kKeyWarps warps share them, and each takes a part of every tile.
//
// Generated: key_address and value_address.

extern __shared__ __align__(16) unsigned char shared[];

constexpr int kWarpKeys = kTileKeys / kKeyWarps;
// 16 more bytes put neighbouring rows in other banks.
constexpr int kKeyPitch = kKeySize * 2 + 16;
constexpr int kValuePitch = kValueSize * 2 + 16;
constexpr int kStageBytes = kTileKeys * (kKeyPitch + kValuePitch);

/// Keys past the split's end, and columns past a head's, become zeros.
TN_INLINE void copy_tile(const Arguments& a, const Work& work, int tile) {
  constexpr int kLanesPerKey = 8;
  unsigned char* keys = shared + tile % kStages * kStageBytes;
  unsigned char* values = keys + kTileKeys * kKeyPitch;
  const int first = work.begin + tile * kTileKeys;
  if (first < work.end) {
#pragma unroll
    for (int start = 0; start < kTileKeys; start += kThreads / kLanesPerKey) {
      const int row = start + threadIdx.x / kLanesPerKey;
      const KeyPlace place = locate_key(a, work.batch, min(first + row, work.end - 1));
      const auto copy_row = [&](unsigned char* target, long long source, int size, int padded) {
#pragma unroll
        for (int from = 0; from < padded; from += kLanesPerKey * 8) {
          const int column = from + threadIdx.x % kLanesPerKey * 8;
          if (padded % (kLanesPerKey * 8) == 0 || column < padded) {
            copy_async(target + column * 2, source + (column < size ? column * 2 : 0),
                       column < size && first + row < work.end);
          }
        }
      };
      copy_row(keys + row * kKeyPitch, key_address(a, place.page, place.row, work.group), KEY_SIZE,
               kKeySize);
      copy_row(values + row * kValuePitch, value_address(a, place.page, place.row, work.group),
               VALUE_SIZE, kValueSize);
    }
  }
  commit_copies();
}

/// Brings the first keys into L2 while the kernel before still runs. The length may be stale, which
/// does no harm.
TN_INLINE void prefetch_keys(const Arguments& a) {
  const Work work(a, blockIdx.x);
  if (work.split >= work.splits) {
    return;
  }
  for (int key = work.begin + threadIdx.x; key < min(work.end, work.begin + kUnsplitKeys);
       key += kThreads) {
    for (int column = 0; column < max(KEY_SIZE, VALUE_SIZE); column += 32) {
      prefetch(key_address(a, work.batch, key, work.group) + min(column, KEY_SIZE - 1) * 2);
      prefetch(value_address(a, work.batch, key, work.group) + min(column, VALUE_SIZE - 1) * 2);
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
  if constexpr (TN_TIER >= 90 && kKeyWarps > 1 && !kPaged) {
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
    }
    __syncthreads();
    copy_tile(a, work, tile + kStages - 1);
    if constexpr (kStages == 1) {
      await_copies<0>();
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
