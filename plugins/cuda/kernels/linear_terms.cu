// The ChunkTerms of linear_chunks.cu. A warp has one chunk of one head.

/// The pitch keeps rows aligned for wide loads.
using Square = float[kChunk][kChunk + 4];

struct ChunkPlace {
  tn_index sequence;
  tn_index first;  // token
  tn_index head;
};

/// The products of the chunk's queries, and of its keys, with the keys up to their own.
TN_INLINE void multiply_keys(const Arguments& a, ChunkPlace place, Square (&products)[2]) {
  const int lane = threadIdx.x % 32;
  float sums[2][2][4][4] = {};
#pragma unroll 2
  for (int column = lane % 4 * 4; column < KEY_SIZE; column += 16) {
    float rows[2][4][4] = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (const tn_index token = place.first + i * 8 + lane / 4; token < a.tokens) {
        load_query(a, place.sequence, token, place.head, column, rows[0][i]);
        load_key(a, place.sequence, token, place.head, column, rows[1][i]);
      }
    }
#pragma unroll
    for (int i = 0; i < 4 * (1 + CORRECTS); ++i) {
      const int k = i % 2 * 2;
      const int half = i / 2 % 2;
      const auto& own = rows[i / 4];
      const LeftTile left = LeftTile::of(
          {own[2 * half][k], own[2 * half][k + 1], own[2 * half + 1][k], own[2 * half + 1][k + 1]});
#pragma unroll
      for (int n = 0; n < 2 * half + 2; ++n) {
        multiply_add(sums[i / 4][half][n], left, {rows[1][n][k], rows[1][n][k + 1]});
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 64; ++i) {
    products[i / 32][i / 16 % 2 * 16 + i / 2 % 2 * 8 + lane / 4][i / 4 % 4 * 8 + lane % 4 * 2 + i % 2] =
        sums[i / 32][i / 16 % 2][i / 4 % 4][i % 4];
  }
  __syncwarp();
}

/// Lane j finds column j of the inverse of 1 + `lower`, times its beta.
TN_INLINE void substitute(const Square& lower, float beta, ChunkTerms& terms) {
  const int lane = threadIdx.x % 32;
  float column[kChunk];
#pragma unroll
  for (int i = 0; i < kChunk; ++i) {
    column[i] = i == lane ? beta : 0;
#pragma unroll
    for (int j = 0; j < i; ++j) {
      column[i] -= lower[i][j] * column[j];
    }
    terms.updates[i][lane] = column[i];
  }
}

TN_KERNEL(linear_terms, kThreads) {
  __shared__ __align__(16) Square all_products[kThreads / 32][2];
  begin_kernel();
  const int lane = threadIdx.x % 32;
  const tn_index number = (tn_index)blockIdx.x * (kThreads / 32) + threadIdx.x / 32;
  if (number >= a.count) {
    return;
  }
  const ChunkPlace place{number / a.chunks / a.heads, number % a.chunks * kChunk,
                         number / a.chunks % a.heads};
  const tn_index token = place.first + lane;
  const float log_decay = token < a.tokens ? load_log_decay(a, place.sequence, token, place.head) : 0;
  float beta = 0;
#if CORRECTS
  beta = token < a.tokens ? load_beta(a, place.sequence, token, place.head) : 0;
#endif
  Square(&products)[2] = all_products[threadIdx.x / 32];
  multiply_keys(a, place, products);

  // Products of decays stay right where one is 0, as differences of their logarithms' sums do not.
  ChunkTerms& terms = global<ChunkTerms>(a.terms)[number];
  const float own_decay = expf(log_decay);
  float since_start = 1;
  float since_own = 1;
#pragma unroll
  for (int i = 0; i < kChunk; ++i) {
    const float decay = __shfl_sync(kAllLanes, own_decay, i);
    const float row_beta = __shfl_sync(kAllLanes, beta, i);
    since_start *= i <= lane ? decay : 1;
    since_own *= i > lane ? decay : 1;
    terms.scores[i][lane] = i >= lane ? since_own * products[0][i][lane] : 0;
    products[1][i][lane] *= row_beta * since_own;
  }
  terms.since_start[lane] = since_start;
  terms.until_end[lane] = since_own;
  if constexpr (CORRECTS) {
    __syncwarp();
    substitute(products[1], beta, terms);
  }
}
