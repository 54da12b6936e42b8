// REDUCE. A lane group of LANES units shares a row, and each takes every LANES-th run of it.
#include "lane_groups"
#include "reduction"

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  const tn_index row = cube * (UNITS / LANES) + unit / LANES;
  const tn_index end = row < a.rows ? a.length : TN_CAST(tn_index, 0);
  Partial own = empty_partial(end);
  TN_UNROLL_LOADS(4) for (tn_index k = unit % LANES * WIDTH; k < end; k += LANES * WIDTH) {
    own = with_run(TN_ARGUMENTS own, row, k);
  }
  tn_term value = own.value;
  TN_MERGE_LANES(tn_term, value, merged_terms, LANES);
  // The first column that is as good as the winner.
  tn_index column = beats(value, own.value) ? end : own.column;
#if GIVES_INDEX
  TN_MERGE_LANES(tn_index, column, tn_min, LANES);
#endif
  if (unit % LANES == 0 && row < a.rows) {
    finish_partial(TN_ARGUMENTS row, partial_of(value, column));
  }
}

#include "each_unit"
