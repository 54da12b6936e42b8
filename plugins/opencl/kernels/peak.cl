// The peak of a tensor, for its scale. The cubes take turns along it, and each stores its own peak.
#define TEAM UNITS
#include "team.cl"

TEAM_REDUCTION(team_peak, float, greater_peak, swap_float)

KERNEL tenon_peak(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local float slots[TEAM_SLOTS];
  float found = 0.0f;
  UNROLL_4_ON_GPU for (tn_index i = (tn_index)get_global_id(0); i < a.count; i += a.cubes * UNITS) {
    found = greater_peak(found, load_element(a, i));
  }
  found = team_peak(slots, found);
  if (unit_number() == 0) {
    store_peak(a, (tn_index)cube_number(), found);
  }
}
