// The peak that a tensor's scale comes from. All units take turns along the tensor, and each cube
// stores the peak of what its own have seen.
#include "team.hip"

TN_INLINE void run_cube(const Arguments a) {
  float peak = 0.0f;
  for (tn_index element = unit_in_grid(); element < a.count; element += a.cubes * UNITS) {
    peak = greater_peak(peak, load_element(a, element));
  }
  peak = across_team<UNITS>(peak, [](float x, float y) { return greater_peak(x, y); });
  if (unit_number() == 0) {
    store_peak(a, (tn_index)cube_number(), peak);
  }
}
