// The norms and softmax. A lane group of LANES work-items shares a row, which it reads again for
// each pass.
#define LANE_GROUP_SIZE LANES
#include "row_statistics.cl"

KERNEL tenon_normalize(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local float slots[REDUCTION_SLOTS];
  const tn_index row = (tn_index)work_group_id() * (WORK_GROUP_SIZE / LANES) + local_id() / LANES;
  const tn_index end = row < a.rows ? a.length : 0;
  const float2 found = shift_and_scale(a, slots, row, end);
  FOR_OWN_RUNS(column, end) {
    float values[WIDTH];
    finish_run(a, row, column, found.x, found.y, true, values);
  }
}
