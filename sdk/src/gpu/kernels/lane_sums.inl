// TN_SUM_LANES(value, lanes) gives each of so many neighbouring units the sum of their floats. A
// plugin's file "lane_groups" may have a faster way.
#include "lane_groups"

#ifndef TN_SUM_LANES
#define tn_plus(x, y) ((x) + (y))
#define TN_SUM_LANES(value, lanes) TN_MERGE_LANES(float, value, tn_plus, lanes)
#endif
