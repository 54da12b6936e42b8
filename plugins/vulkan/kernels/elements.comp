// MAP, GATHER, SCATTER and DEQUANTIZE: each unit computes one run of neighbouring elements.
#include "teams.glsl"

void main() {
  tn_index first = tn_index(cube_number()) * UNITS;
  if (unit_number() < a.count - first) {
    compute_run(first + unit_number());
  }
}
