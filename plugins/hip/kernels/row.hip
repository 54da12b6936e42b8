// A row that a MAP and a norm or softmax make. A lane group of kLaneGroupSize threads finds its
// statistics.
#include "lane_groups.hip"

struct Row {
  tn_index number;
  tn_index length;  // 0 for a lane group that has no row
  float shift;
  float scale;
};

template <int kLaneGroupSize, class Visit>
TN_INLINE void each_own_run(const Row& row, Visit visit) {
  for (tn_index k = thread_id() % kLaneGroupSize * WIDTH; k < row.length;
       k += kLaneGroupSize * WIDTH) {
    visit(k);
  }
}

template <int kLaneGroupSize, class Visit>
TN_INLINE void each_own_input(const Arguments a, const Row& row, Visit visit) {
  each_own_run<kLaneGroupSize>(row, [&](tn_index k) INLINED {
    float values[WIDTH];
    load_run(a, row.number, k, values);
    FOR(i, WIDTH) { visit(values[i]); }
  });
}

template <int kLaneGroupSize>
TN_INLINE Row measured_row(const Arguments a, tn_index number, tn_index length) {
  Row row{number, length, 0.0f, 1.0f};
#if ROW_OP == OP_SOFTMAX
  float highest = MINUS_INFINITY;
  each_own_input<kLaneGroupSize>(a, row, [&](float x) { highest = fmaxf(highest, x); });
  highest = lane_group_maximum<kLaneGroupSize>(highest);
  row.shift = highest == MINUS_INFINITY ? 0.0f : highest;
  float total = 0.0f;
  each_own_input<kLaneGroupSize>(a, row, [&](float x) { total += expf(x - row.shift); });
  total = lane_group_sum<kLaneGroupSize>(total);
  row.scale = total == 0.0f ? 0.0f : 1.0f / total;
#elif ROW_OP != 0
  if constexpr (ROW_OP == OP_LAYER_NORM) {
    float total = 0.0f;
    each_own_input<kLaneGroupSize>(a, row, [&](float x) { total += x; });
    row.shift = lane_group_sum<kLaneGroupSize>(total) / (float)a.length;
  }
  float squares = 0.0f;
  each_own_input<kLaneGroupSize>(a, row,
                                 [&](float x) { squares += (x - row.shift) * (x - row.shift); });
  row.scale = rsqrtf(lane_group_sum<kLaneGroupSize>(squares) / (float)a.length + a.epsilon);
#endif
  return row;
}

// The kCount results from column k, with zeros past the row's end.
template <int kCount>
TN_INLINE void row_results(const Arguments a, const Row& row, tn_index k, bool stores,
                           float* values) {
  FOR(i, kCount) { values[i] = 0.0f; }
  FOR(run, kCount / WIDTH) {
    if (k + run * WIDTH < row.length) {
      finish_run(a, row.number, k + run * WIDTH, row.shift, row.scale, stores,
                 values + run * WIDTH);
    }
  }
}
