// The norms and softmax. A lane group of LANES threads has a row, and each pass reads it from the
// cache.
#include "row.hip"

TN_INLINE void run_workgroup(const Arguments a) {
  const tn_index number = (tn_index)workgroup_id() * (WORKGROUP_SIZE / LANES) + thread_id() / LANES;
  const Row row = measured_row<LANES>(a, number, number < a.rows ? a.length : 0);
  each_own_run<LANES>(row, [&](tn_index k) INLINED {
    float values[WIDTH];
    row_results<WIDTH>(a, row, k, true, values);
  });
}
