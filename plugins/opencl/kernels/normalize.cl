// The norms and softmax. A lane group of LANES work-items shares a row, which it reads again for
// each pass.
#define ROW_LANES LANES
#include "row_statistics.inl"

KERNEL tenon_normalize(ARGUMENT_LIST) {
  Arguments a = ARGUMENT_VALUES;
  local float slots[REDUCTION_SLOTS];
  a.slots = slots;
  const tn_index number =
      (tn_index)work_group_id() * (WORK_GROUP_SIZE / LANES) + local_id() / LANES;
  const Row row = measured_row(a, number, number < a.rows, local_id());
  FOR_OWN_RUNS(k, row, row.end) {
    float values[WIDTH];
    row_results(a, row, k, true, values);
  }
}
