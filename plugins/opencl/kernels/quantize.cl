// QUANTIZE. A lane group of LANES work-items finds a block's peak, and then each writes every
// LANES-th byte.
#include "lane_groups.cl"

KERNEL tenon_quantize(ARGUMENT_LIST) {
  Arguments a = ARGUMENT_VALUES;
  local float slots[REDUCTION_SLOTS];
  a.slots = slots;
  const int lane = local_id() % LANES;
  const tn_index block = (tn_index)work_group_id() * (WORK_GROUP_SIZE / LANES) + local_id() / LANES;
  const tn_index end = block < a.blocks ? a.block_size : 0;
  float peak = 0.0f;
  for (tn_index j = lane; j < end; j += LANES) {
    peak = greater_peak(peak, block_value(a, block, j));
  }
  TN_MERGE_LANES(float, peak, greater_peak, LANES);
  if (block < a.blocks) {
    const float step_size = block_step(a, block, peak, lane == 0);
    for (tn_index byte = lane; byte < a.code_bytes; byte += LANES) {
      store_codes(a, block, byte, step_size);
    }
  }
}
