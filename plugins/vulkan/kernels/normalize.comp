// The norms and softmax, with the MAPs around them: a lane group of LANES invocations shares a row.
#define ROW_LANES LANES
#include "row_statistics.inl"

void main() {
  tn_index number = tn_index(workgroup_id()) * (WORKGROUP_SIZE / LANES) + invocation_id() / LANES;
  Row row = measured_row(number, number < a.rows, invocation_id());
  FOR_OWN_RUNS(k, row, row.end) {
    float values[WIDTH];
    row_results(row, k, true, values);
  }
}
