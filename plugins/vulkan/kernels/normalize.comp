// The norms and softmax, with the MAPs around them: a lane group of LANES invocations shares a row.
#include "statistics.glsl"

void main() {
  int lane = invocation_id() % LANES;
  tn_index row = tn_index(workgroup_id()) * (WORKGROUP_SIZE / LANES) + invocation_id() / LANES;
  tn_index length = row < a.rows ? a.length : tn_index(0);
  vec2 found = row_statistics(row, length, lane, LANES);
  EACH_RUN(column, lane, LANES, length) {
    float values[WIDTH];
    finish_run(row, column, found.x, found.y, true, values);
  }
}
