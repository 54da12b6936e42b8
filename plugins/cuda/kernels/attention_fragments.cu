// The online softmax of 16 rows in tensor-core fragments: lane 4g + t holds rows g and g + 8.

class FragmentRows {
 public:
  static constexpr int kKeySlices = kKeySize / 16;

  unsigned queries[kKeySlices][4];
  float sums[kValueSize / 2] = {};

  /// Reads the queries. Those that become f16 are scaled into its range, row by row.
  __device__ __forceinline__ FragmentRows(const Arguments& a, const Work& work, int first_row)
      : first_row_(first_row) {
    float values[2][2 * kKeySlices][2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      rows_[half] = work.query(a, row(half));
#pragma unroll
      for (int i = 0; i < 2 * kKeySlices; ++i) {
        const int column = i * 8 + threadIdx.x % 4 * 2;
        values[half][i][0] = values[half][i][1] = 0;
        if (column < KEY_SIZE) {
          load_q(a, work.batch, rows_[half].token, rows_[half].head, column, values[half][i]);
        }
      }
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float peak = 0;
#pragma unroll
      for (const auto& pair : values[half]) {
        peak = fmaxf(peak, fmaxf(fabsf(pair[0]), fabsf(pair[1])));
      }
      const Scaling scaling = kSame<Key, F16> ? Scaling::of(maximum_over<4>(peak)) : Scaling{1, 1};
      factors_[half] = scaling.down * (a.scale * kScoreUnit);
#pragma unroll
      for (int i = 0; i < 2 * kKeySlices; ++i) {
        queries[i / 2][i % 2 * 2 + half] =
            pair_of<Key>(values[half][i][0] * scaling.up, values[half][i][1] * scaling.up);
      }
    }
    seen_by_all_ = {work.query(a, first_row + 15).first_key,
                    min(work.query(a, first_row).end_key, work.end)};
  }

  /// Turns the products with the keys from `first_key` into weights. `kept` is what the sums so far
  /// are to be multiplied by.
  template <int kCount>
  __device__ __forceinline__ void weigh(const Arguments& a, const Work& work, int first_key,
                                        float (&scores)[kCount], float (&kept)[2]) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      scores[i] = capped_score(a, scores[i] * factors_[i / 2 % 2]);
    }
    const int own_key = first_key + threadIdx.x % 4 * 2;
    const auto key_of = [&](int i) { return own_key + i / 4 * 8 + i % 2; };
    if constexpr (kHasMask) {
      // The last run stands in for those past it, so that no branch stands between the loads.
#pragma unroll
      for (int i = 0; i < kCount; i += kMaskWidth) {
        const Query& query = rows_[i / 2 % 2];
        float run[kMaskWidth];
        load_mask(a, work.batch, query.head, query.token,
                  min(key_of(i), (work.end - 1) & -kMaskWidth), run);
#pragma unroll
        for (int j = 0; j < kMaskWidth; ++j) {
          scores[i + j] += run[j];
        }
      }
    }
    if (first_key < seen_by_all_.x || first_key + 2 * kCount > seen_by_all_.y) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const Query& query = rows_[i / 2 % 2];
        const int key = key_of(i);
        if (key < query.first_key || key >= min(query.end_key, work.end)) {
          scores[i] = -infinity();
        }
      }
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float highest = highest_[half];
#pragma unroll
      for (int i = 0; i < kCount / 2; ++i) {
        highest = fmaxf(highest, scores[i / 2 * 4 + half * 2 + i % 2]);
      }
      highest = maximum_over<4>(highest);
      kept[half] = weight_of(highest_[half], highest);
      highest_[half] = highest;
      weights_[half] *= kept[half];
#pragma unroll
      for (int i = 0; i < kCount / 2; ++i) {
        float& score = scores[i / 2 * 4 + half * 2 + i % 2];
        score = weight_of(score, highest);
        weights_[half] += score;
      }
    }
  }

  __device__ __forceinline__ void rescale(const float (&kept)[2]) {
#pragma unroll
    for (int i = 0; i < kValueSize / 2; ++i) {
      sums[i] *= kept[i / 2 % 2];
    }
  }

  /// The weights of 16 keys, as the left side of the product with their values.
  TN_INLINE void round_weights(const float* weights, unsigned (&fragment)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      fragment[i] = pair_of<Value>(weights[2 * i], weights[2 * i + 1]);
    }
  }

  __device__ __forceinline__ void leave_parts(const Work& work, Part* parts) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float weight = sum_over<4>(weights_[half]);
      if (row(half) < work.rows) {
        Part& part = parts[row(half)];
        if (threadIdx.x % 4 == 0) {
          part.highest = highest_[half];
          part.weight = weight;
        }
#pragma unroll
        for (int i = 0; i < kValueSize / 8; ++i) {
          *(float2*)&part.sums[i * 8 + threadIdx.x % 4 * 2] = {sums[i * 4 + half * 2],
                                                               sums[i * 4 + half * 2 + 1]};
        }
      }
    }
  }

  __device__ __forceinline__ void store(const Arguments& a, const Work& work) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float weight = sum_over<4>(weights_[half]);
      const float factor =
          weight == 0 ? 0 : 1 / with_sink(a, rows_[half].head, highest_[half], weight);
#pragma unroll
      for (int i = 0; i < kValueSize / 8; ++i) {
        const int column = i * 8 + threadIdx.x % 4 * 2;
        const float pair[2] = {sums[i * 4 + half * 2] * factor,
                               sums[i * 4 + half * 2 + 1] * factor};
        if (row(half) < work.rows && column < VALUE_SIZE) {
          store_y(a, work.batch, rows_[half].token, rows_[half].head, column, pair);
        }
      }
    }
  }

 private:
  __device__ int row(int half) const { return first_row_ + half * 8 + threadIdx.x % 32 / 4; }

  const int first_row_;
  Query rows_[2];
  int2 seen_by_all_;  // the range of keys that need no check
  float factors_[2];
  float highest_[2] = {-infinity(), -infinity()};
  float weights_[2] = {};
};
