// The entry point of the SDK's kernels.
#include "lane_groups.glsl"

void main() { run_unit(tn_index(workgroup_id()), invocation_id()); }
