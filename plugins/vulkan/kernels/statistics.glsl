// What a norm or softmax needs to know of a whole row. A lane group of invocations reads it, run by
// run.
#include "lane_groups.glsl"

// The columns of the runs that fall to a lane.
#define EACH_RUN(column, lane, lanes, length) \
  for (tn_index column = (lane) * WIDTH; column < (length); column += (lanes) * WIDTH)

#if ROW_OP == OP_RMS_NORM || ROW_OP == OP_LAYER_NORM
float norm_scale(float squares) { return rsqrtf(squares / float(a.length) + a.epsilon); }
#endif

// The shift and the scale for finish_run. A lane group with no row passes the length 0.
vec2 row_statistics(tn_index row, tn_index length, int lane, const int lanes) {
  float values[WIDTH];
  float shift = 0.0;
  // A matmul's left pass needs no such care, since the sum of products would flush what it kept.
#if ROW_OP == OP_LAYER_NORM && TN_FLUSHES && !defined(LEFT_PASS)
  EACH_RUN(column, lane, lanes, length) {
    load_run(row, column, values);
    [[unroll]] for (int i = 0; i < WIDTH; ++i) { shift = tn_gradual_add(shift, values[i]); }
  }
  [[unroll]] for (int gap = 1; gap < lanes; gap *= 2) {
    shift = tn_gradual_add(shift, exchange(shift, gap));
  }
  shift = tn_gradual_divide(shift, float(a.length));
#elif ROW_OP == OP_LAYER_NORM || ROW_OP == OP_SOFTMAX
  shift = ROW_OP == OP_SOFTMAX ? NEGATIVE_INFINITY : 0.0;
  EACH_RUN(column, lane, lanes, length) {
    load_run(row, column, values);
    [[unroll]] for (int i = 0; i < WIDTH; ++i) {
      shift = ROW_OP == OP_SOFTMAX ? max(shift, values[i]) : shift + values[i];
    }
  }
#if ROW_OP == OP_SOFTMAX
  shift = lane_group_maximum(shift, lanes);
  shift = shift == NEGATIVE_INFINITY ? 0.0 : shift;
#else
  shift = lane_group_sum(shift, lanes) / float(a.length);
#endif
#endif

#if ROW_OP == 0
  return vec2(0.0, 1.0);
#else
  float total = 0.0;
  EACH_RUN(column, lane, lanes, length) {
    load_run(row, column, values);
    [[unroll]] for (int i = 0; i < WIDTH; ++i) {
      float centred = values[i] - shift;
      total += ROW_OP == OP_SOFTMAX ? exp(centred) : centred * centred;
    }
  }
  total = lane_group_sum(total, lanes);
#if ROW_OP == OP_SOFTMAX
  return vec2(shift, floatBitsToUint(total) == 0u ? 0.0 : 1.0 / total);
#else
  return vec2(shift, norm_scale(total));
#endif
#endif
}
