// LANES work-items share a row. Each takes every LANES-th run, and the first merges their results.
#include "reduction.inl"

kernel void run(PARAMETERS) {
  const Arguments a = ARGUMENTS;
  local Partial partials[UNITS];
  const int item = (int)get_local_id(0);
  const tn_index row = (tn_index)(get_global_id(0) / LANES);
  const tn_index end = row < a.rows ? a.length : 0;
  Partial own = empty_partial(a.length);
  for (tn_index column = item % LANES * WIDTH; column < end; column += LANES * WIDTH) {
    own = with_run(a, own, row, column);
  }
  partials[item] = own;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (item % LANES == 0 && row < a.rows) {
    for (int i = item + 1; i < item + LANES; ++i) {
      own = merged(own, partials[i]);
    }
    finish_partial(a, row, own);
  }
}
