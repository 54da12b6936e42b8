// The peak of a tensor, or of the peaks of its parts: each cube finds that of its share.
#include "teams.glsl"

void main() {
  tn_index cube = tn_index(cube_number());
  float peak = 0.0;
  for (tn_index i = cube * UNITS + unit_number(); i < a.count; i += a.cubes * UNITS) {
    peak = greater_peak(peak, load_element(i));
  }
  [[unroll]] for (int gap = 1; gap < UNITS; gap *= 2) {
    peak = greater_peak(peak, exchange(peak, gap));
  }
  if (unit_number() == 0) {
    store_peak(cube, peak);
  }
}
