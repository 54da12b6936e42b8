// QUANTIZE. A lane group of LANES threads has a block: they take turns along its values to find the
// peak, and then along its bytes.
#include "lane_groups.hip"

TN_INLINE void run_workgroup(const Arguments a) {
  const tn_index block = (tn_index)workgroup_id() * (WORKGROUP_SIZE / LANES) + thread_id() / LANES;
  const int member = thread_id() % LANES;
  const bool exists = block < a.blocks;
  float peak = 0.0f;
  for (tn_index j = member; exists && j < a.block_size; j += LANES) {
    peak = greater_peak(peak, block_value(a, block, j));
  }
  TN_MERGE_LANES(float, peak, greater_peak, LANES);
  if (!exists) {
    return;
  }
  const float step = block_step(a, block, peak, member == 0);
  for (tn_index byte = member; byte < a.code_bytes; byte += LANES) {
    store_codes(a, block, byte, step);
  }
}
