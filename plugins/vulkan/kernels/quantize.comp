// QUANTIZE: a lane group of LANES invocations finds a block's peak, and then each writes bytes of
// its codes.
#include "lane_groups.glsl"

void main() {
  int lane = invocation_id() % LANES;
  tn_index block = tn_index(workgroup_id()) * (WORKGROUP_SIZE / LANES) + invocation_id() / LANES;
  bool exists = block < a.blocks;
  float peak = 0.0;
  for (tn_index j = lane; exists && j < a.block_size; j += LANES) {
    peak = greater_peak(peak, block_value(block, j));
  }
  TN_MERGE_LANES(float, peak, greater_peak, LANES);
  if (exists) {
    float step = block_step(block, peak, lane == 0);
    for (tn_index byte = lane; byte < a.code_bytes; byte += LANES) {
      store_codes(block, byte, step);
    }
  }
}
