// QUANTIZE. A lane group of LANES work-items finds a block's peak, and then each writes every
// LANES-th byte.
#define LANE_GROUP_SIZE LANES
#include "lane_groups.cl"

LANE_GROUP_REDUCTION(lane_group_peak, float, greater_peak, swap_float)

KERNEL tenon_quantize(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local float slots[REDUCTION_SLOTS];
  const int lane = local_id() % LANES;
  const tn_index block = (tn_index)work_group_id() * (WORK_GROUP_SIZE / LANES) + local_id() / LANES;
  const tn_index end = block < a.blocks ? a.block_size : 0;
  float peak = 0.0f;
  for (tn_index j = lane; j < end; j += LANES) {
    peak = greater_peak(peak, block_value(a, block, j));
  }
  peak = lane_group_peak(slots, peak);
  if (block < a.blocks) {
    const float step_size = block_step(a, block, peak, lane == 0);
    for (tn_index byte = lane; byte < a.code_bytes; byte += LANES) {
      store_codes(a, block, byte, step_size);
    }
  }
}
