// REDUCE. A lane group of LANES work-items shares a row: each takes every LANES-th run of it.
#define LANE_GROUP_SIZE LANES
#include "lane_groups.cl"

#define REDUCE_SUM 1
#define REDUCE_PRODUCT 2
#define REDUCE_MAXIMUM 3
#define REDUCE_ARG_MAXIMUM 5

#define GIVES_INDEX (REDUCTION >= REDUCE_ARG_MAXIMUM)
#define SEEKS_MAXIMUM (REDUCTION == REDUCE_MAXIMUM || REDUCTION == REDUCE_ARG_MAXIMUM)

// Integers wrap, which only unsigned arithmetic may do.
#if IS_REAL
#define WRAPPING(value) (value)
#define IS_NAN(value) isnan(value)
#else
#define WRAPPING(value) ((ulong)(value))
#define IS_NAN(value) false
#endif

TN_INLINE bool beats(tn_term first, tn_term second) {
  return (SEEKS_MAXIMUM ? first > second : first < second) || (IS_NAN(first) && !IS_NAN(second));
}

#if GIVES_INDEX
typedef struct {
  tn_term value;
  tn_index column;
} Partial;

TN_INLINE Partial partial_of(tn_term value, tn_index column) {
  const Partial partial = {value, column};
  return partial;
}

TN_INLINE Partial merged(Partial held, Partial offered) {
  const bool yields = beats(offered.value, held.value) ||
                      (offered.column < held.column && !beats(held.value, offered.value));
  return partial_of(yields ? offered.value : held.value, yields ? offered.column : held.column);
}

TN_INLINE Partial swapped(Partial own, int gap) {
  return partial_of(SWAP(tn_term)(own.value, gap), SWAP(tn_index)(own.column, gap));
}

// An empty row keeps the column that it starts with, which is its length: 0.
#define result_of(partial) (partial).column
#else
typedef tn_term Partial;

TN_INLINE Partial merged(Partial held, Partial offered) {
  return REDUCTION == REDUCE_SUM       ? (tn_term)(WRAPPING(held) + WRAPPING(offered))
         : REDUCTION == REDUCE_PRODUCT ? (tn_term)(WRAPPING(held) * WRAPPING(offered))
         : beats(offered, held)        ? offered
                                       : held;
}

#define partial_of(value, column) (value)
#define swapped SWAP(tn_term)
#define result_of(partial) (partial)
#endif

LANE_GROUP_REDUCTION(lane_group_merge, Partial, merged, swapped)

KERNEL tenon_reduce(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local Partial slots[REDUCTION_SLOTS];
  const int lane = local_id() % LANES;
  const tn_index row = (tn_index)work_group_id() * (WORK_GROUP_SIZE / LANES) + local_id() / LANES;
  const tn_index end = row < a.rows ? a.length : 0;
  const tn_term identity = REDUCTION == REDUCE_SUM       ? 0
                           : REDUCTION == REDUCE_PRODUCT ? 1
                           : SEEKS_MAXIMUM               ? LOWEST
                                                         : HIGHEST;
  Partial partial = partial_of(identity, a.length);
  UNROLL_4_ON_GPU for (tn_index column = lane * WIDTH; column < end; column += LANES * WIDTH) {
    tn_term values[WIDTH];
    take_run(a, row, column, values);
    FOR_EACH(i, WIDTH) { partial = merged(partial, partial_of(values[i], column + i)); }
  }
  partial = lane_group_merge(slots, partial);
  if (lane == 0 && row < a.rows) {
    finish_row(a, row, result_of(partial));
  }
}
