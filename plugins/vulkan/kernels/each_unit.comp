// For the SDK's kernels, in which an invocation needs nothing of another.
#include "lane_groups.glsl"

void main() { run_unit(tn_index(workgroup_id()), invocation_id()); }
