// QUANTIZE. A team of LANES units has a block: they take turns along its values to find the peak,
// and then along its bytes.
#include "team.hip"

TN_INLINE void run_cube(const Arguments a) {
  const tn_index block = (tn_index)cube_number() * (UNITS / LANES) + unit_number() / LANES;
  const int member = unit_number() % LANES;
  const bool exists = block < a.blocks;
  float peak = 0.0f;
  for (tn_index j = member; exists && j < a.block_size; j += LANES) {
    peak = greater_peak(peak, block_value(a, block, j));
  }
  peak = across_team<LANES>(peak, [](float x, float y) { return greater_peak(x, y); });
  if (!exists) {
    return;
  }
  const float step = block_step(a, block, peak, member == 0);
  for (tn_index byte = member; byte < a.code_bytes; byte += LANES) {
    store_codes(a, block, byte, step);
  }
}
