// MAP, GATHER, SCATTER and DEQUANTIZE: each invocation computes one run of neighbouring elements.
#include "lane_groups.glsl"

void main() {
  tn_index first = tn_index(workgroup_id()) * WORKGROUP_SIZE;
  if (invocation_id() < a.count - first) {
    compute_run(first + invocation_id());
  }
}
