// A row that a MAP and a norm or softmax make, with what `define_row_pass` gives. A lane group of
// ROW_LANES units shares it, by default the whole cube, and reads it again for each pass.
#include "lane_sums"

#ifndef ROW_LANES
#define ROW_LANES UNITS
#endif

TN_STRUCT(Row) {
  tn_index number;
  tn_index end;  // its length, or 0 for a lane group that has no row
  int lane;
  float shift;
  float scale;
};

// The column of each run before `end` that falls to this unit.
#define FOR_OWN_RUNS(k, row, end) \
  TN_UNROLL_LOADS(4) for (tn_index k = row.lane * WIDTH; k < (end); k += ROW_LANES * WIDTH)

// Runs `statement` for each `value` of this unit's runs of the anchor's input.
#define FOR_OWN_VALUES(statement)                 \
  FOR_OWN_RUNS(k, row, row.end) {                 \
    float values[WIDTH];                          \
    load_run(TN_ARGUMENTS row.number, k, values); \
    TN_UNROLL for (int i = 0; i < WIDTH; ++i) {   \
      const float value = values[i];              \
      statement;                                  \
    }                                             \
  }

#define norm_scale(squares) rsqrtf((squares) / TN_CAST(float, a.length) + a.epsilon)

TN_INLINE Row measured_row(TN_PARAMETERS tn_index number, bool exists, int unit) {
  Row row = {number, exists ? a.length : TN_CAST(tn_index, 0), unit % ROW_LANES, 0.0f, 1.0f};
  float total = 0.0f;
#if ROW_OP == OP_SOFTMAX
  float highest = TN_MINUS_INFINITY;
  FOR_OWN_VALUES(highest = fmaxf(highest, value));
  TN_MERGE_LANES(float, highest, fmaxf, ROW_LANES);
  row.shift = highest == TN_MINUS_INFINITY ? 0.0f : highest;
  FOR_OWN_VALUES(total += expf(value - row.shift));
  TN_SUM_LANES(total, ROW_LANES);
  row.scale = tn_to_bits(total) == 0u ? 0.0f : 1.0f / total;
#elif ROW_OP != 0
#if ROW_OP == OP_LAYER_NORM && EMULATES_SUBNORMALS
  FOR_OWN_VALUES(total = tn_gradual_add(total, value));
  TN_MERGE_LANES(float, total, tn_gradual_add, ROW_LANES);
  row.shift = tn_gradual_divide(total, TN_CAST(float, a.length));
#elif ROW_OP == OP_LAYER_NORM
  FOR_OWN_VALUES(total += value);
  TN_SUM_LANES(total, ROW_LANES);
  row.shift = total / TN_CAST(float, a.length);
#endif
  float squares = 0.0f;
  FOR_OWN_VALUES(squares += (value - row.shift) * (value - row.shift));
  TN_SUM_LANES(squares, ROW_LANES);
  row.scale = norm_scale(squares);
#endif
  return row;
}

// A run of the anchor's output, or zeros past the row's end.
TN_INLINE void row_results(TN_PARAMETERS Row row, tn_index k, bool stores,
                           TN_INOUT float values[WIDTH]) {
  TN_UNROLL for (int i = 0; i < WIDTH; ++i) { values[i] = 0.0f; }
  if (k < row.end) {
    finish_run(TN_ARGUMENTS row.number, k, row.shift, row.scale, stores, values);
  }
}

// The greatest finite magnitude among the row's results.
TN_INLINE float finite_peak_of(TN_PARAMETERS Row row) {
  float peak = 0.0f;
  FOR_OWN_RUNS(k, row, row.end) {
    float values[WIDTH];
    row_results(TN_ARGUMENTS row, k, false, values);
    TN_UNROLL for (int i = 0; i < WIDTH; ++i) {
      const float size = fabsf(values[i]);
      peak = tn_to_bits(size) < 0x7f800000u ? fmaxf(peak, size) : peak;
    }
  }
  TN_MERGE_LANES(float, peak, fmaxf, ROW_LANES);
  return peak;
}
