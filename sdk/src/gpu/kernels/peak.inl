// The peak that a tensor's scale comes from. All units take turns along the tensor, and each cube
// stores the peak of what its own have seen.
#include "lane_groups"

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  float peak = 0.0f;
  TN_UNROLL_LOADS(4) for (tn_index i = cube * UNITS + unit; i < a.count; i += a.cubes * UNITS) {
    peak = greater_peak(peak, load_element(TN_ARGUMENTS i));
  }
  TN_MERGE_LANES(float, peak, greater_peak, UNITS);
  if (unit == 0) {
    store_peak(TN_ARGUMENTS cube, peak);
  }
}

#include "each_unit"
