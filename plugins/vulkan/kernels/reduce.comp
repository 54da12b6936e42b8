// REDUCE: a lane group of LANES invocations shares a row. Each invocation folds every LANES-th run,
// and the lane group then folds their results in a fixed order.
#include "lane_groups.glsl"
#include "reduction.inl"

void main() {
  int lane = invocation_id() % LANES;
  tn_index row = tn_index(workgroup_id()) * (WORKGROUP_SIZE / LANES) + invocation_id() / LANES;
  tn_index length = row < a.rows ? a.length : tn_index(0);
  Partial partial = empty_partial(length);
  for (tn_index column = lane * WIDTH; column < length; column += LANES * WIDTH) {
    partial = with_run(partial, row, column);
  }
  [[unroll]] for (int gap = 1; gap < LANES; gap *= 2) {
    tn_index column = GIVES_INDEX ? exchange(partial.column, gap) : partial.column;
    partial = merged(partial, partial_of(exchange(partial.value, gap), column));
  }
  if (lane == 0 && row < a.rows) {
    finish_partial(row, partial);
  }
}
