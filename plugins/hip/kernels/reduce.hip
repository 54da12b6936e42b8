// REDUCE. A lane group of LANES threads has a row, and its threads take turns along it.
#include "lane_groups.hip"

// TenonReduction's values.
enum Reduction { kSum = 1, kProduct, kMaximum, kMinimum, kArgMaximum, kArgMinimum };

constexpr bool kSeeksColumn = REDUCTION == kArgMaximum || REDUCTION == kArgMinimum;
constexpr bool kSeeksGreatest = REDUCTION == kMaximum || REDUCTION == kArgMaximum;

// Integers wrap.
#if IS_REAL
typedef float Arithmetic;
#else
typedef tn_ulong Arithmetic;
#endif

struct Found {
  tn_term value;
  tn_index column;
};

// NaN wins over every number.
TN_INLINE bool wins(tn_term x, tn_term y) {
  return y == y && (x != x || (kSeeksGreatest ? x > y : x < y));
}

TN_INLINE Found combined(Found x, Found y) {
  if (REDUCTION == kSum) {
    return {(tn_term)((Arithmetic)x.value + (Arithmetic)y.value), 0};
  }
  if (REDUCTION == kProduct) {
    return {(tn_term)((Arithmetic)x.value * (Arithmetic)y.value), 0};
  }
  const bool is_earlier = kSeeksColumn && y.column < x.column;
  const bool takes = is_earlier ? !wins(x.value, y.value) : wins(y.value, x.value);
  return {takes ? y.value : x.value, !kSeeksColumn ? 0 : takes ? y.column : x.column};
}

TN_INLINE void run_workgroup(const Arguments a) {
  const tn_index row = (tn_index)workgroup_id() * (WORKGROUP_SIZE / LANES) + thread_id() / LANES;
  const tn_index length = row < a.rows ? a.length : 0;
  const tn_term worst = kSeeksGreatest ? LOWEST : HIGHEST;
  Found found{REDUCTION == kSum ? 0 : REDUCTION == kProduct ? 1 : worst, length};
  for (tn_index column = thread_id() % LANES * WIDTH; column < length; column += LANES * WIDTH) {
    tn_term values[WIDTH];
    take_run(a, row, column, values);
    FOR(i, WIDTH) { found = combined(found, {values[i], column + i}); }
  }
  found = across_lane_group<LANES>(found, [](Found x, Found y) { return combined(x, y); });
  if (row < a.rows && thread_id() % LANES == 0) {
    if constexpr (kSeeksColumn) {
      finish_row(a, row, found.column);
    } else {
      finish_row(a, row, found.value);
    }
  }
}
