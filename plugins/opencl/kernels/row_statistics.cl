// The shift and the scale that a norm or softmax applies to a row, found by a team of TEAM units.
#include "team.cl"

#define OP_RMS_NORM 8
#define OP_LAYER_NORM 9
#define OP_SOFTMAX 10

TEAM_REDUCTION(team_sum, float, plus, swap_float)
TEAM_REDUCTION(team_maximum, float, fmax, swap_float)

// Each run of the row's first `end` columns that falls to this unit.
#define FOR_OWN_RUNS(column, end)                                                      \
  UNROLL_4_ON_GPU for (tn_index column = unit_number() % TEAM * WIDTH; column < (end); \
                       column += TEAM * WIDTH)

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

// A team that has no row passes 0 as `end`.
TN_INLINE float2 shift_and_scale(const Arguments a, local float* slots, tn_index row,
                                 tn_index end) {
  float shift = 0.0f;
  float sum = 0.0f;
#if ROW_OP == OP_SOFTMAX
  shift = -INFINITY;
  FOR_OWN_VALUES(shift = fmax(shift, value))
  shift = team_maximum(slots, shift);
  shift = shift == -INFINITY ? 0.0f : shift;
  FOR_OWN_VALUES(sum += exp(value - shift))
  sum = team_sum(slots, sum);
  return (float2)(shift, sum == 0.0f ? 0.0f : 1.0f / sum);
#elif ROW_OP != 0
#if ROW_OP == OP_LAYER_NORM
  FOR_OWN_VALUES(shift += value)
  shift = team_sum(slots, shift) / (float)a.length;
#endif
  FOR_OWN_VALUES(sum += (value - shift) * (value - shift))
  return (float2)(shift, rsqrt(team_sum(slots, sum) / (float)a.length + a.epsilon));
#else
  return (float2)(0.0f, 1.0f);
#endif
}
