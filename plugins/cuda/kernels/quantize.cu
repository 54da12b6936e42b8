// QUANTIZE. LANES threads find a block's peak, and then each writes whole bytes of its codes.
//
// Generated: block_value, block_step and store_codes.
#include "lane_groups.cu"

TN_KERNEL(quantize, kThreads) {
  begin_kernel();
  const int lane = threadIdx.x % LANES;
  const tn_index block = (tn_index)blockIdx.x * (kThreads / LANES) + threadIdx.x / LANES;
  const bool exists = block < a.blocks;
  float peak = 0;
#if HAS_BLOCK_SCALES
  for (tn_index j = lane; exists && j < a.block_size; j += LANES) {
    peak = greater_peak(peak, block_value(a, block, j));
  }
  TN_MERGE_LANES(float, peak, greater_peak, LANES);
#endif
  if (exists) {
    const float step = block_step(a, block, peak, lane == 0);
#pragma unroll 1
    for (tn_index byte = lane; byte < a.code_bytes; byte += LANES) {
      store_codes(a, block, byte, step);
    }
  }
}
