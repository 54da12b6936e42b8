// The shift and the scale that a norm or softmax applies to a row, found by a lane group of
// LANE_GROUP_SIZE work-items.
#include "lane_groups.cl"

LANE_GROUP_REDUCTION(lane_group_sum, float, plus, swap_float)
LANE_GROUP_REDUCTION(lane_group_maximum, float, fmax, swap_float)

// Each run of the row's first `end` columns that falls to this work-item.
#define FOR_OWN_RUNS(column, end)                                                              \
  UNROLL_4_ON_GPU for (tn_index column = local_id() % LANE_GROUP_SIZE * WIDTH; column < (end); \
                       column += LANE_GROUP_SIZE * WIDTH)

// Runs `statement` for each `value` of those runs.
#define FOR_OWN_VALUES(statement)     \
  FOR_OWN_RUNS(column, end) {         \
    float values[WIDTH];              \
    load_run(a, row, column, values); \
    FOR_EACH(i, WIDTH) {              \
      const float value = values[i];  \
      statement;                      \
    }                                 \
  }

// A lane group that has no row passes 0 as `end`.
TN_INLINE float2 shift_and_scale(const Arguments a, local float* slots, tn_index row,
                                 tn_index end) {
  float shift = 0.0f;
  float sum = 0.0f;
#if ROW_OP == OP_SOFTMAX
  shift = -INFINITY;
  FOR_OWN_VALUES(shift = fmax(shift, value))
  shift = lane_group_maximum(slots, shift);
  shift = shift == -INFINITY ? 0.0f : shift;
  FOR_OWN_VALUES(sum += exp(value - shift))
  sum = lane_group_sum(slots, sum);
  return (float2)(shift, sum == 0.0f ? 0.0f : 1.0f / sum);
#elif ROW_OP != 0
#if ROW_OP == OP_LAYER_NORM
  FOR_OWN_VALUES(shift += value)
  shift = lane_group_sum(slots, shift) / (float)a.length;
#endif
  FOR_OWN_VALUES(sum += (value - shift) * (value - shift))
  return (float2)(shift, rsqrt(lane_group_sum(slots, sum) / (float)a.length + a.epsilon));
#else
  return (float2)(0.0f, 1.0f);
#endif
}
