// REDUCE. A lane group of LANES work-items shares a row: each takes every LANES-th run of it.
#define LANE_GROUP_SIZE LANES
#include "lane_groups.cl"
#include "reduction.inl"

TN_INLINE Partial swapped(Partial own, int gap) {
  return partial_of(SWAP(tn_term)(own.value, gap),
                    GIVES_INDEX ? SWAP(tn_index)(own.column, gap) : 0);
}

LANE_GROUP_REDUCTION(lane_group_merge, Partial, merged, swapped)

KERNEL tenon_reduce(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local Partial slots[REDUCTION_SLOTS];
  const int lane = local_id() % LANES;
  const tn_index row = (tn_index)work_group_id() * (WORK_GROUP_SIZE / LANES) + local_id() / LANES;
  const tn_index end = row < a.rows ? a.length : 0;
  Partial partial = empty_partial(a.length);
  UNROLL_4_ON_GPU for (tn_index column = lane * WIDTH; column < end; column += LANES * WIDTH) {
    partial = with_run(a, partial, row, column);
  }
  partial = lane_group_merge(slots, partial);
  if (lane == 0 && row < a.rows) {
    finish_partial(a, row, partial);
  }
}
