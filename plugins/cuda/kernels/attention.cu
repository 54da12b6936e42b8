// What the attention kernels share. The query heads of a group count as *rows*, token by token, so
// that they read their keys once. A CTA takes kRows rows and one *split* of the keys that these
// see. How many splits are worth having is known only from the length in device memory: the other
// CTAs leave at once.
//
// A ragged attention runs in two parts, as the SDK's attention.hpp describes. Its tokens count
// through all sequences.
//
// Generated: the sizes GROUPS, GROUP_HEADS, KEY_SIZE, VALUE_SIZE, PAGE_KEYS and SPLITS, and
// key_count, start_of, page_entry, last_page, mask_at, capped, sink_at, load_q and store_y.

constexpr bool kRagged = PART != 0;
constexpr bool kSeveralQueries = PART == 2;

struct KeyPlace {
  int page;
  int row;
};

/// To look before the earlier kernel has ended, `Entry` must be volatile.
template <class Entry = int>
TN_INLINE KeyPlace locate_key(const Arguments& a, int batch, int key) {
  if constexpr (kPaged) {
    const int page = *global<Entry>(page_entry(a, batch, (unsigned)key / PAGE_KEYS));
    return {min(max(page, 0), last_page(a, batch)), (int)((unsigned)key % PAGE_KEYS)};
  } else {
    return {batch, key};
  }
}

/// Scores are kept as powers of two, unless a mask may hold values that this would overflow.
constexpr float kLog2E = 1.4426950408889634f;
constexpr float kScoreUnit = kHasMask ? 1 : kLog2E;

TN_INLINE float weight_of(float score, float highest) {
  float power = score - (highest == -infinity() ? 0 : highest);
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(kHasMask ? power * kLog2E : power));
  return power;
}

/// The soft cap, on a score in the unit that it is kept in.
TN_INLINE float capped_score(const Arguments& a, float score) {
  return kCapped ? capped(a, score * (1 / kScoreUnit)) * kScoreUnit : score;
}

/// A row's weight with that of its sink. If that overflows, the row rightly becomes zeros.
TN_INLINE float with_sink(const Arguments& a, int head, float highest, float weight) {
  return kHasSinks ? weight + weight_of(sink_at(a, head) * kScoreUnit, highest) : weight;
}

struct Query {
  int token;
  int head;
  int first_key;  // that it sees
  int end_key;
};

struct Work {
  int tile;  // the CTA's number, but for its split
  int batch;
  int group;
  int first_token;  // of the sequence
  int tokens;
  int first_row;  // among the sequence's
  int rows;
  int keys;  // of the sequence
  int split;
  int splits;  // 0 for an empty tile
  int begin;   // of this split's keys
  int end;

  __device__ __forceinline__ Work(const Arguments& a, unsigned cta) {
    split = cta % SPLITS;
    tile = cta / SPLITS;
    group = tile % GROUPS;
    find_rows(a, tile / GROUPS);
    rows = min(kRows, tokens * GROUP_HEADS - first_row);
    if (kRagged && rows <= 0) {
      keys = splits = begin = end = 0;
      return;
    }
    keys = key_count(a, batch);

    const int first = query(a, 0).first_key & -kKeyAlignment;
    const int count = max(query(a, rows - 1).end_key - first, 0);
    int share = count;
    splits = 1;
    if (count > kUnsplitKeys && SPLITS > 1) {
      share = divide_up(max(divide_up(count, SPLITS), kUnsplitKeys / 2), kTileKeys) * kTileKeys;
      splits = divide_up(count, share);
    }
    begin = first + split * share;
    end = min(begin + share, first + count);
  }

  /// Rows past the last repeat it.
  __device__ __forceinline__ Query query(const Arguments& a, int row) const {
    const int number = first_row + min(row, rows - 1);
    const int token = number / GROUP_HEADS;
    const int next = keys - tokens + token + 1;
    return {first_token + token, group * GROUP_HEADS + number % GROUP_HEADS,
            a.window > 0 ? max(next - a.window, 0) : 0, a.causal ? next : keys};
  }

 private:
  /// Later rows see more keys, so they start first.
  __device__ __forceinline__ void find_rows(const Arguments& a, int number) {
#if PART == 2
    const auto first_tile = [&](int each) {
      return start_of(a, each) * GROUP_HEADS / kRows + each;
    };
    number = first_tile(a.batches) - 1 - number;
    batch = 0;
#pragma unroll 1
    for (int past = a.batches; past - batch > 1;) {
      const int middle = (batch + past) / 2;
      if (first_tile(middle) <= number) {
        batch = middle;
      } else {
        past = middle;
      }
    }
    first_row = max(number - first_tile(batch), 0) * kRows;
#else
    const int row_tiles = divide_up((kRagged ? 1 : a.tokens) * GROUP_HEADS, kRows);
    batch = number / row_tiles;
    first_row = (row_tiles - 1 - number % row_tiles) * kRows;
#endif
    first_token = start_of(a, batch);
    tokens = kRagged ? start_of(a, batch + 1) - first_token : a.tokens;
    if (kRagged && (kSeveralQueries ? tokens < 2 : tokens != 1)) {
      tokens = 0;
    }
  }
};

/// What a warp, or a whole split, has of a row.
struct alignas(16) Part {
  float sums[kValueSize];
  float highest;
  float weight;
};

/// Four columns of a softmax-weighted sum of values in the making.
struct Blend {
  float highest = -infinity();
  float weight = 0;
  float sums[4] = {};

  /// Adds up to kCount parts, which lie a tile's rows apart. All loads come before any use.
  template <int kCount>
  __device__ __forceinline__ void add(const Part* parts, int count, int column) {
    float2 heads[kCount];
    float4 runs[kCount];
    float top = highest;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Part& part = parts[min(i, count - 1) * kRows];
      heads[i] = *(const float2*)&part.highest;
      runs[i] = *(const float4*)&part.sums[column];
    }
#pragma unroll
    for (const float2& head : heads) {
      top = fmaxf(top, head.x);
    }
    const float kept = weight_of(highest, top);
    highest = top;
    weight *= kept;
#pragma unroll
    for (float& sum : sums) {
      sum *= kept;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < count) {
        const float share = weight_of(heads[i].x, top);
        weight += heads[i].y * share;
        sums[0] += runs[i].x * share;
        sums[1] += runs[i].y * share;
        sums[2] += runs[i].z * share;
        sums[3] += runs[i].w * share;
      }
    }
  }

  __device__ __forceinline__ void leave(Part& part, int column) const {
    *(float4*)&part.sums[column] = {sums[0], sums[1], sums[2], sums[3]};
    if (column == 0) {
      *(float2*)&part.highest = {highest, weight};
    }
  }

  __device__ __forceinline__ void store(const Arguments& a, const Work& work, int row,
                                        int column) const {
    const Query query = work.query(a, row);
    const float factor = weight == 0 ? 0 : __frcp_rn(with_sink(a, query.head, highest, weight));
#pragma unroll
    for (int i = 0; i < 4; i += kWidth) {
      float run[kWidth];
#pragma unroll
      for (int j = 0; j < kWidth; ++j) {
        run[j] = sums[i + j] * factor;
      }
      if (column + i < VALUE_SIZE) {
        store_y(a, work.batch, query.token, query.head, column + i, run);
      }
    }
  }
};

/// Blends the warps' parts, [warp][row]. The last CTA of several blends the splits, in order.
template <int kParts>
TN_INLINE void finish_rows(const Arguments& a, const Work& work, const Part* parts) {
  constexpr int kSplitsAtOnce = 16;
  Part* of_splits = global<Part>(a.parts) + (long long)work.tile * SPLITS * kRows;
#pragma unroll 1
  for (int item = threadIdx.x * 4; item < work.rows * kValueSize; item += kThreads * 4) {
    const int row = item / kValueSize;
    Blend blend;
    blend.add<kParts>(parts + row, kParts, item % kValueSize);
    if (work.splits > 1) {
      blend.leave(of_splits[work.split * kRows + row], item % kValueSize);
    } else {
      blend.store(a, work, row, item % kValueSize);
    }
  }
  if (work.splits == 1 || !arrives_last(global<unsigned>(a.counters) + work.tile, work.splits)) {
    return;
  }
#pragma unroll 1
  for (int item = threadIdx.x * 4; item < work.rows * kValueSize; item += kThreads * 4) {
    const int row = item / kValueSize;
    Blend blend;
#pragma unroll 1
    for (int first = 0; first < work.splits; first += kSplitsAtOnce) {
      blend.add<kSplitsAtOnce>(of_splits + first * kRows + row, work.splits - first,
                               item % kValueSize);
    }
    blend.store(a, work, row, item % kValueSize);
  }
}
