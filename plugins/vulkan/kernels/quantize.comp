// QUANTIZE: a team of LANES units finds a block's peak, and then each writes bytes of its codes.
#include "teams.glsl"

void main() {
  int lane = unit_number() % LANES;
  tn_index block = tn_index(cube_number()) * (UNITS / LANES) + unit_number() / LANES;
  bool exists = block < a.blocks;
  float peak = 0.0;
  for (tn_index j = lane; exists && j < a.block_size; j += LANES) {
    peak = greater_peak(peak, block_value(block, j));
  }
  [[unroll]] for (int gap = 1; gap < LANES; gap *= 2) {
    peak = greater_peak(peak, exchange(peak, gap));
  }
  if (exists) {
    float step = block_step(block, peak, lane == 0);
    for (tn_index byte = lane; byte < a.code_bytes; byte += LANES) {
      store_codes(block, byte, step);
    }
  }
}
