// QUANTIZE. A team of LANES units finds a block's peak, and then each writes every LANES-th byte.
#define TEAM LANES
#include "team.cl"

TEAM_REDUCTION(team_peak, float, greater_peak, swap_float)

KERNEL tenon_quantize(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local float slots[TEAM_SLOTS];
  const int lane = unit_number() % LANES;
  const tn_index block = (tn_index)cube_number() * (UNITS / LANES) + unit_number() / LANES;
  const tn_index end = block < a.blocks ? a.block_size : 0;
  float peak = 0.0f;
  for (tn_index j = lane; j < end; j += LANES) {
    peak = greater_peak(peak, block_value(a, block, j));
  }
  peak = team_peak(slots, peak);
  if (block < a.blocks) {
    const float step_size = block_step(a, block, peak, lane == 0);
    for (tn_index byte = lane; byte < a.code_bytes; byte += LANES) {
      store_codes(a, block, byte, step_size);
    }
  }
}
