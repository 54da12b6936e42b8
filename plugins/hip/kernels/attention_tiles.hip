// Attention for many queries, over the fragments of the file that comes before this one.
//
// A workgroup has ROWS rows, and takes their keys KEYS at a time. For the two products, each 16
// rows belong to kSharers wavefronts, which take turns along the keys and then along the value
// columns. In between, a lane group of kLaneGroupSize threads turns a row's scores into weights.
// RUN is the terms of a vector.
#include "lane_groups.hip"
#include "online_softmax.inl"

constexpr int kBlocks = ROWS / 16;
constexpr int kSharers = WORKGROUP_SIZE / WAVE_SIZE / kBlocks;
constexpr int kLaneGroupSize = WORKGROUP_SIZE / ROWS;
constexpr int kColumnFragments = divide_up(VALUE_SIZE, 16);
constexpr int kOwnFragments = divide_up(kColumnFragments, kSharers);

// A line of queries or keys runs along a head, and a line of weights or values along the keys. Each
// pitch is odd, so that neighbouring lines are on different banks.
constexpr int kHeadVectors = divide_up(KEY_SIZE, 4 * RUN) * 4;
constexpr int kHeadPitch = kHeadVectors + 1;
constexpr int kStepVectors = KEYS / RUN;
constexpr int kStepWords = 4 * kStepVectors;
constexpr int kStepPitch = kStepVectors + 1;

// It keeps small weights out of f16's subnormals, and cancels against the total.
constexpr float kWeightScale = FACTOR == FACTOR_F16 ? 16384.0f : 1.0f;

struct Lds {
  Vector queries[ROWS * kHeadPitch];
  union {
    Vector keys[KEYS * kHeadPitch];
    Vector values[16 * kColumnFragments * kStepPitch];
  };
  Vector weights[ROWS * kStepPitch];
  float scores[ROWS][KEYS + 1];
  float of_row[ROWS];  // what its sums are rescaled by in this step, and in the end its total
};

// Returns the exponent that undoes the scaling of the lane group's row.
TN_INLINE int keep_query(const Arguments a, const Rows& rows, int row, Lds& lds) {
  float values[RUN];
  int exponent = 0;
#if FACTOR == FACTOR_F16
  float peak = 0.0f;
  for (int vector = thread_id() % kLaneGroupSize; vector < kHeadVectors; vector += kLaneGroupSize) {
    load_query(a, rows.batch, rows.group, row, vector * RUN, values);
    FOR(i, RUN) { peak = with_finite_peak(peak, values[i]); }
  }
  exponent = excess_exponent(lane_group_maximum<kLaneGroupSize>(peak));
#endif
  for (int vector = thread_id() % kLaneGroupSize; vector < kHeadVectors; vector += kLaneGroupSize) {
    load_query(a, rows.batch, rows.group, row, vector * RUN, values);
    FOR(i, RUN) { values[i] = ldexpf(values[i], -exponent); }
    lds.queries[thread_id() / kLaneGroupSize * kHeadPitch + vector] = vector_of(values);
  }
  return exponent;
}

TN_INLINE void keep_keys(const Arguments a, const Rows& rows, int start, int end, Lds& lds) {
  for (int item = thread_id(); item < KEYS * kHeadVectors; item += WORKGROUP_SIZE) {
    const int key = item / kHeadVectors;
    const int vector = item % kHeadVectors;
    float values[RUN] = {};
    if (start + key < end) {
      load_key(a, rows.batch, rows.group, start + key, vector * RUN, values);
    }
    lds.keys[key * kHeadPitch + vector] = vector_of(values);
  }
}

// A thread turns a run of the keys that share a word into that word of RUN lines.
TN_INLINE void keep_values(const Arguments a, const Rows& rows, int start, int end, Lds& lds) {
  for (int item = thread_id(); item < 16 * kColumnFragments / RUN * kStepWords;
       item += WORKGROUP_SIZE) {
    const int word = item % kStepWords;
    const int column = item / kStepWords * RUN;
    float values[kWordTerms][RUN] = {};
    FOR(i, kWordTerms) {
      if (start + word * kWordTerms + i < end) {
        load_value(a, rows.batch, rows.group, start + word * kWordTerms + i, column, values[i]);
      }
    }
    FOR(j, RUN) {
      float terms[kWordTerms];
      FOR(i, kWordTerms) { terms[i] = values[i][j]; }
      lds.values[(column + j) * kStepPitch + word / 4].words[word % 4] = word_of(terms);
    }
  }
}

TN_INLINE void add_product(Sums& sums, const Vector* left, const Vector* right, int pitch) {
  STEPS_UNROLL for (int step = 0; step < pitch - 1; step += kFragmentVectors) {
    multiply(sums, left_fragment(left + step, pitch), right_fragment(right + step, pitch));
  }
}

// A thread's part in the softmax of its lane group's row.
struct Softmax {
  VisibleKeys visible;
  int exponent;
  float highest;
  float total;  // of this thread's keys
};

TN_INLINE void weigh_scores(const Arguments a, const Rows& rows, int start, Softmax& softmax,
                            Lds& lds) {
  constexpr int kOwnKeys = KEYS / kLaneGroupSize;
  const int line = thread_id() / kLaneGroupSize;
  const int own_key = thread_id() % kLaneGroupSize * kOwnKeys;
  float scores[kOwnKeys];
  float highest = softmax.highest;
  FOR(i, kOwnKeys) {
    scores[i] = score_of(a, rows, softmax.visible, start + own_key + i,
                         ldexpf(lds.scores[line][own_key + i], softmax.exponent));
    highest = fmaxf(highest, scores[i]);
  }
  highest = lane_group_maximum<kLaneGroupSize>(highest);
  const float rescale = weight_of(softmax.highest, highest);
  softmax.highest = highest;
  softmax.total *= rescale;
  FOR(i, kOwnKeys) {
    scores[i] = weight_of(scores[i], highest) * kWeightScale;
    softmax.total += scores[i];
  }
  FOR(i, kOwnKeys / kWordTerms) {
    const int word = own_key / kWordTerms + i;
    lds.weights[line * kStepPitch + word / 4].words[word % 4] = word_of(scores + i * kWordTerms);
  }
  if (own_key == 0) {
    lds.of_row[line] = rescale;
  }
}

TN_INLINE void run_workgroup(const Arguments a) {
  __shared__ Lds lds;
  const Rows rows = rows_of_tile(a, (tn_index)workgroup_id(), ROWS);
  if (is_empty(rows)) {
    return;
  }
  const int end = end_key(a, rows, rows.last);
  const int own_row = wave_number() % kBlocks * 16;
  const int sharer = wave_number() / kBlocks;
  const VisibleKeys visible = visible_keys_of(a, rows, thread_id() / kLaneGroupSize);
  Softmax softmax{visible, keep_query(a, rows, visible.row, lds), TN_MINUS_INFINITY, 0.0f};

  Sums sums[kOwnFragments] = {};
  NO_UNROLL for (int start = first_key(a, rows, rows.first); start < end; start += KEYS) {
    keep_keys(a, rows, start, end, lds);
    __syncthreads();
    for (int key = 16 * sharer; key < KEYS; key += 16 * kSharers) {
      Sums scores = {};
      add_product(scores, lds.queries + own_row * kHeadPitch, lds.keys + key * kHeadPitch,
                  kHeadPitch);
      FOR(i, kLaneSums) { lds.scores[own_row + sum_row(i)][key + sum_column(i)] = scores[i]; }
    }
    __syncthreads();
    keep_values(a, rows, start, end, lds);
    weigh_scores(a, rows, start, softmax, lds);
    __syncthreads();
    FOR(j, kOwnFragments) {
      if (const int fragment = j * kSharers + sharer; fragment < kColumnFragments) {
        FOR(i, kLaneSums) { sums[j][i] *= lds.of_row[own_row + sum_row(i)]; }
        add_product(sums[j], lds.weights + own_row * kStepPitch,
                    lds.values + 16 * fragment * kStepPitch, kStepPitch);
      }
    }
    __syncthreads();
  }

  const float sink = with_sink(a, rows.group, visible.row, softmax.highest, 0.0f) * kWeightScale;
  const float total = lane_group_sum<kLaneGroupSize>(softmax.total) + sink;
  if (thread_id() % kLaneGroupSize == 0) {
    lds.of_row[thread_id() / kLaneGroupSize] = total;
  }
  __syncthreads();
  FOR(i, kLaneSums) {
    const int line = own_row + sum_row(i);
    FOR(j, kOwnFragments) {
      const int column = 16 * (j * kSharers + sharer) + sum_column(i);
      if (rows.first + line <= rows.last && column < VALUE_SIZE) {
        store_mean(a, rows, line, column, sums[j][i], lds.of_row[line]);
      }
    }
  }
}
