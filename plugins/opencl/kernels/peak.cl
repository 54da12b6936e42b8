// The peak of a tensor, for its scale. The work-groups take turns along it, and each stores its own
// peak.
#define LANE_GROUP_SIZE WORK_GROUP_SIZE
#include "lane_groups.cl"

LANE_GROUP_REDUCTION(lane_group_peak, float, greater_peak, swap_float)

KERNEL tenon_peak(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local float slots[REDUCTION_SLOTS];
  float found = 0.0f;
  UNROLL_4_ON_GPU for (tn_index i = (tn_index)get_global_id(0); i < a.count;
                       i += a.cubes * WORK_GROUP_SIZE) {
    found = greater_peak(found, load_element(a, i));
  }
  found = lane_group_peak(slots, found);
  if (local_id() == 0) {
    store_peak(a, (tn_index)work_group_id(), found);
  }
}
