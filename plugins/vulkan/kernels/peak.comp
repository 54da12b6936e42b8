// The peak of a tensor, or of the peaks of its parts: each workgroup finds that of its share.
#include "lane_groups.glsl"

void main() {
  tn_index workgroup = tn_index(workgroup_id());
  float peak = 0.0;
  for (tn_index i = workgroup * WORKGROUP_SIZE + invocation_id(); i < a.count;
       i += a.cubes * WORKGROUP_SIZE) {
    peak = greater_peak(peak, load_element(i));
  }
  [[unroll]] for (int gap = 1; gap < WORKGROUP_SIZE; gap *= 2) {
    peak = greater_peak(peak, exchange(peak, gap));
  }
  if (invocation_id() == 0) {
    store_peak(workgroup, peak);
  }
}
