// REDUCE. A lane group of LANES threads has a row, and its threads take turns along it.
#include "lane_groups.hip"
#include "reduction.inl"

TN_INLINE void run_workgroup(const Arguments a) {
  const tn_index row = (tn_index)workgroup_id() * (WORKGROUP_SIZE / LANES) + thread_id() / LANES;
  const tn_index length = row < a.rows ? a.length : 0;
  Partial partial = empty_partial(length);
  for (tn_index column = thread_id() % LANES * WIDTH; column < length; column += LANES * WIDTH) {
    partial = with_run(a, partial, row, column);
  }
  partial = across_lane_group<LANES>(partial, [](Partial x, Partial y) { return merged(x, y); });
  if (row < a.rows && thread_id() % LANES == 0) {
    finish_partial(a, row, partial);
  }
}
