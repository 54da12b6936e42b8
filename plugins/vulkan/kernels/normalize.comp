// The norms and softmax, with the MAPs around them: a team of LANES units shares a row.
#include "statistics.glsl"

void main() {
  int lane = unit_number() % LANES;
  tn_index row = tn_index(cube_number()) * (UNITS / LANES) + unit_number() / LANES;
  tn_index length = row < a.rows ? a.length : tn_index(0);
  vec2 found = row_statistics(row, length, lane, LANES);
  EACH_RUN(column, lane, LANES, length) {
    float values[WIDTH];
    finish_run(row, column, found.x, found.y, true, values);
  }
}
