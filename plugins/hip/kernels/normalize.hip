// The norms and softmax. A lane group of LANES threads has a row, and each pass reads it from the
// cache.
#define ROW_LANES LANES
#include "row_statistics.inl"

TN_INLINE void run_workgroup(const Arguments a) {
  const tn_index number = (tn_index)workgroup_id() * (WORKGROUP_SIZE / LANES) + thread_id() / LANES;
  const Row row = measured_row(a, number, number < a.rows, thread_id());
  FOR_OWN_RUNS(k, row, row.end) {
    float values[WIDTH];
    row_results(a, row, k, true, values);
  }
}
