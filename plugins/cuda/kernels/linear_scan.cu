// Takes LINEAR_ATTENTION's state through the chunks of linear_chunks.cu. The rows of a head's state
// never meet, so a warp has 16 of them, as the sums of its products. A CTA's warps share a chunk's
// operands, and copy the next chunk's while they multiply.
//
// Generated: query_address and key_address.

constexpr int kKeyTiles = KEY_SIZE / 8;
constexpr int kTokenTiles = kChunk / 8;

/// The pitches put neighbouring rows in other banks.
struct Stage {
  float queries[kChunk][KEY_SIZE + 8];
  float keys[kChunk][KEY_SIZE + 8];
  float squares[2 * kChunk][kChunk + 8];  // ChunkTerms' updates, and then its scores
  float since_start[kChunk];
  float until_end[kChunk];
};

extern __shared__ __align__(16) Stage stages[];

/// [16 rows of the state, the chunk's tokens]
using ByToken = float[kTokenTiles][4];

class Scan {
 public:
  __device__ __forceinline__ explicit Scan(const Arguments& a)
      : a_(a),
        sequence_(blockIdx.x / a.parts / a.heads),
        head_(blockIdx.x / a.parts % a.heads),
        first_row_(blockIdx.x % a.parts * (kThreads / 2) + threadIdx.x / 32 * 16 + lane() / 4) {}

  __device__ __forceinline__ void run() {
    copy_chunk(0);
    if (const tn_index source = source_of(a_, sequence_); source >= 0) {
      each_pair([&](tn_index row, int column, float* pair) {
        load_state(a_, source, head_, row, column, pair);
      });
    }
#pragma unroll 1
    for (tn_index chunk = 0; chunk < a_.chunks; ++chunk) {
      await_copies<0>();
      __syncthreads();
      copy_chunk(chunk + 1);
      advance(stages[chunk % 2], chunk * kChunk);
    }
    if (const tn_index target = target_of(a_, sequence_); target >= 0) {
      each_pair([&](tn_index row, int column, float* pair) {
        store_state(a_, target, head_, row, column, pair);
      });
    }
  }

 private:
  TN_INLINE int lane() { return threadIdx.x % 32; }
  /// This lane's two neighbours among the 8 values of a tile.
  TN_INLINE float2 pair_in(const float* row, int tile) {
    return *(const float2*)(row + tile * 8 + lane() % 4 * 2);
  }
  TN_INLINE float element_of(float2 pair, int i) { return i % 2 == 0 ? pair.x : pair.y; }

  template <class Visit>
  __device__ __forceinline__ void each_pair(Visit visit) {
#pragma unroll
    for (int i = 0; i < 2 * kKeyTiles; ++i) {
      if (const tn_index row = first_row_ + i % 2 * 8; row < a_.value_size) {
        visit(row, i / 2 * 8 + lane() % 4 * 2, &state_[i / 2][i % 2 * 2]);
      }
    }
  }

  template <class Visit>
  __device__ __forceinline__ void each_token(tn_index first, ByToken& values, Visit visit) const {
#pragma unroll
    for (int i = 0; i < 4 * kTokenTiles; ++i) {
      const tn_index token = first + i / 4 * 8 + lane() % 4 * 2 + i % 2;
      if (const tn_index row = first_row_ + i / 2 % 2 * 8; row < a_.value_size && token < a_.tokens) {
        visit(token, row, values[i / 4][i % 4]);
      }
    }
  }

  /// Tokens past the last get zeros.
  __device__ __forceinline__ void copy_chunk(tn_index chunk) const {
    if (chunk >= a_.chunks) {
      return;
    }
    Stage& stage = stages[chunk % 2];
    const int place = threadIdx.x / (kThreads / kChunk);
    const int first = threadIdx.x % (kThreads / kChunk) * 4;
    const tn_index token = min(chunk * kChunk + place, a_.tokens - 1);
    const bool exists = token == chunk * kChunk + place;
    const long long query = query_address(a_, sequence_, token, head_);
    const long long key = key_address(a_, sequence_, token, head_);
#pragma unroll
    for (int column = first; column < first + KEY_SIZE; column += 16) {
      copy_async(&stage.queries[place][column], query + 4 * column, exists);
      copy_async(&stage.keys[place][column], key + 4 * column, exists);
    }
    const long long terms =
        a_.terms + ((sequence_ * a_.heads + head_) * a_.chunks + chunk) * (long long)sizeof(ChunkTerms);
#pragma unroll
    for (int run = CORRECTS ? 0 : kChunk * kChunk / 4; run < kChunk * kChunk / 2; run += kThreads) {
      const int own = run + threadIdx.x;
      copy_async(&stage.squares[own / 8][own % 8 * 4], terms + own * 16, true);
    }
    if (threadIdx.x < 2 * kChunk / 4) {
      copy_async((float4*)stage.since_start + threadIdx.x,
                 terms + 8 * kChunk * kChunk + threadIdx.x * 16, true);
    }
    commit_copies();
  }

  /// sums += values * the transpose of a lower triangle of the stage's squares.
  TN_INLINE void add_triangle(ByToken& sums, const ByToken& values, const Stage& stage, int square) {
#pragma unroll
    for (int k = 0; k < kTokenTiles; ++k) {
      const LeftTile left = LeftTile::of(values[k]);
#pragma unroll
      for (int n = k; n < kTokenTiles; ++n) {
        multiply_add(sums[n], left, pair_in(stage.squares[square * kChunk + n * 8 + lane() / 4], k));
      }
    }
  }

  __device__ __forceinline__ void advance(const Stage& stage, tn_index first) {
    ByToken values = {};
    each_token(first, values, [&](tn_index token, tn_index row, float& value) {
      value = load_value(a_, sequence_, token, head_, row);
    });
    ByToken recalled = {};
    ByToken results = {};
#pragma unroll
    for (int k = 0; k < kKeyTiles; ++k) {
      const LeftTile left = LeftTile::of(state_[k]);
#pragma unroll
      for (int n = 0; n < kTokenTiles; ++n) {
        multiply_add(results[n], left, pair_in(stage.queries[n * 8 + lane() / 4], k));
        if constexpr (CORRECTS) {
          multiply_add(recalled[n], left, pair_in(stage.keys[n * 8 + lane() / 4], k));
        }
      }
    }
    ByToken updates = {};
#pragma unroll
    for (int i = 0; i < 4 * kTokenTiles; ++i) {
      const float decay = element_of(pair_in(stage.since_start, i / 4), i);
      results[i / 4][i % 4] *= decay;
      values[i / 4][i % 4] -= CORRECTS ? decay * recalled[i / 4][i % 4] : 0;
      updates[i / 4][i % 4] = CORRECTS ? 0 : values[i / 4][i % 4];
    }
    if constexpr (CORRECTS) {
      add_triangle(updates, values, stage, 0);
    }
    add_triangle(results, updates, stage, 1);
    each_token(first, results, [&](tn_index token, tn_index row, float& value) {
      store_y(a_, sequence_, token, head_, row, value);
    });
    update_state(stage, updates);
  }

  __device__ __forceinline__ void update_state(const Stage& stage, ByToken& updates) {
#pragma unroll
    for (int i = 0; i < 4 * kKeyTiles; ++i) {
      state_[i / 4][i % 4] *= stage.since_start[kChunk - 1];
    }
#pragma unroll
    for (int k = 0; k < kTokenTiles; ++k) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        updates[k][i] *= element_of(pair_in(stage.until_end, k), i);
      }
      const LeftTile left = LeftTile::of(updates[k]);
      const int token = k * 8 + lane() % 4 * 2;
#pragma unroll
      for (int n = 0; n < kKeyTiles; ++n) {
        const int column = n * 8 + lane() / 4;
        multiply_add(state_[n], left, {stage.keys[token][column], stage.keys[token + 1][column]});
      }
    }
  }

  const Arguments& a_;
  const tn_index sequence_;
  const tn_index head_;
  const tn_index first_row_;  // this lane's. It also has the one 8 further
  float state_[kKeyTiles][4] = {};
};

TN_KERNEL(linear_scan, kThreads) {
  static_assert(kThreads == 4 * kChunk && 2 * sizeof(Stage) == kSharedBytes);
  begin_kernel();
  Scan(a).run();
}
