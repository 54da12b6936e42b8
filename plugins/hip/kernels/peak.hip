// The peak that a tensor's scale comes from. All threads take turns along the tensor, and each
// workgroup stores the peak of what its own have seen.
#include "lane_groups.hip"

TN_INLINE void run_workgroup(const Arguments a) {
  float peak = 0.0f;
  for (tn_index element = thread_in_grid(); element < a.count;
       element += a.cubes * WORKGROUP_SIZE) {
    peak = greater_peak(peak, load_element(a, element));
  }
  peak =
      across_lane_group<WORKGROUP_SIZE>(peak, [](float x, float y) { return greater_peak(x, y); });
  if (thread_id() == 0) {
    store_peak(a, (tn_index)workgroup_id(), peak);
  }
}
