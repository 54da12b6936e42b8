// Attention in f32, for any types and strides. Each warp takes 32 keys of a tile: first a lane
// scores one key against every row, then it weighs every 32nd column of those keys' values.
//
// Generated: load_k and load_v.

constexpr int kWarps = kThreads / 32;
constexpr int kColumns = kValueSize / 32;

extern __shared__ __align__(16) unsigned char shared[];

TN_INLINE void score_key(const Arguments& a, const Work& work, KeyPlace place, const float* queries,
                         float (&scores)[kRows]) {
#pragma unroll 4
  for (int column = 0; column < KEY_SIZE; column += kKeyWidth) {
    float key[kKeyWidth];
    load_k(a, place.page, place.row, work.group, column, key);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const auto query = *(const Run<float, kKeyWidth>*)(queries + row * KEY_SIZE + column);
#pragma unroll
      for (int i = 0; i < kKeyWidth; ++i) {
        scores[row] += query.at[i] * key[i];
      }
    }
  }
}

TN_KERNEL(attention_exact, kThreads) {
  begin_kernel();
  const Work work(a, blockIdx.x);
  if (work.split >= work.splits) {
    return;
  }
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  Part* parts = (Part*)shared;
  float* queries = (float*)(parts + kWarps * kRows);
  Query rows[kRows];
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    rows[row] = work.query(a, row);
#pragma unroll 1
    for (int column = threadIdx.x; column < KEY_SIZE; column += kThreads) {
      float value[1];
      load_q(a, work.batch, rows[row].token, rows[row].head, column, value);
      queries[row * KEY_SIZE + column] = value[0];
    }
  }
  __syncthreads();

  float highests[kRows];
  float weights[kRows] = {};
#pragma unroll
  for (float& highest : highests) {
    highest = -infinity();
  }
  float sums[kRows][kColumns] = {};
#pragma unroll 1
  for (int first = work.begin + warp * 32; first < work.end; first += kTileKeys) {
    const int key = min(first + lane, work.end - 1);
    float scores[kRows] = {};
    score_key(a, work, locate_key(a, work.batch, key), queries, scores);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const Query& query = rows[row];
      const bool seen = first + lane < min(work.end, query.end_key) && key >= query.first_key;
      const float mask = mask_at(a, work.batch, query.head, query.token, key);
      const float score =
          seen ? capped_score(a, scores[row] * (a.scale * kScoreUnit)) + mask : -infinity();
      const float highest = fmaxf(highests[row], maximum_over<32>(score));
      const float kept = weight_of(highests[row], highest);
      scores[row] = weight_of(score, highest);
      highests[row] = highest;
      weights[row] = weights[row] * kept + scores[row];
#pragma unroll
      for (float& sum : sums[row]) {
        sum *= kept;
      }
    }
#pragma unroll 4
    for (int other = 0; other < min(32, work.end - first); ++other) {
      const KeyPlace place = locate_key(a, work.batch, first + other);
      float values[kColumns][1] = {};
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        if (i * 32 + lane < VALUE_SIZE) {
          load_v(a, place.page, place.row, work.group, i * 32 + lane, values[i]);
        }
      }
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const float weight = __shfl_sync(kAllLanes, scores[row], other);
#pragma unroll
        for (int i = 0; i < kColumns; ++i) {
          sums[row][i] += weight * values[i][0];
        }
      }
    }
  }

#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    Part& part = parts[warp * kRows + row];
    const float weight = sum_over<32>(weights[row]);
    if (lane == 0) {
      part.highest = highests[row];
      part.weight = weight;
    }
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      part.sums[i * 32 + lane] = sums[row][i];
    }
  }
  __syncthreads();
  finish_rows<kWarps>(a, work, parts);
}
