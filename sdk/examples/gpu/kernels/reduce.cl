// LANES work-items share a row. Each takes every LANES-th run, and the first merges their results.
enum { SUM = 1, PRODUCT, MAXIMUM, MINIMUM, ARG_MAXIMUM, ARG_MINIMUM };
#define SEEKS_MAXIMUM (REDUCTION == MAXIMUM || REDUCTION == ARG_MAXIMUM)
#if IS_REAL
typedef float Wrapping;
#else
typedef ulong Wrapping;
#endif

typedef struct {
  tn_term value;
  tn_index column;
} Partial;

// NaN wins, and it alone differs from itself.
TN_INLINE bool beats(tn_term x, tn_term y) {
  return (SEEKS_MAXIMUM ? x > y : x < y) || (x != x && y == y);
}

TN_INLINE Partial merged(Partial held, tn_term value, tn_index column) {
  if (REDUCTION == SUM || REDUCTION == PRODUCT) {
    const Wrapping sum = (Wrapping)held.value + (Wrapping)value;
    held.value = (tn_term)(REDUCTION == SUM ? sum : (Wrapping)held.value * (Wrapping)value);
  } else if (beats(value, held.value) || (column < held.column && !beats(held.value, value))) {
    held.value = value;
    held.column = column;
  }
  return held;
}

kernel void run(PARAMETERS) {
  const Arguments a = ARGUMENTS;
  local Partial partials[UNITS];
  const int item = (int)get_local_id(0);
  const tn_index row = (tn_index)(get_global_id(0) / LANES);
  const tn_index end = row < a.rows ? a.length : 0;
  const tn_term worst = SEEKS_MAXIMUM ? LOWEST : HIGHEST;
  Partial own = {REDUCTION == SUM ? 0 : REDUCTION == PRODUCT ? 1 : worst, a.length};
  for (tn_index column = item % LANES * WIDTH; column < end; column += LANES * WIDTH) {
    tn_term values[WIDTH];
    take_run(a, row, column, values);
    TN_UNROLL for (int i = 0; i < WIDTH; ++i) { own = merged(own, values[i], column + i); }
  }
  partials[item] = own;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (item % LANES == 0 && row < a.rows) {
    for (int i = item + 1; i < item + LANES; ++i) {
      own = merged(own, partials[i].value, partials[i].column);
    }
    if (REDUCTION >= ARG_MAXIMUM) {
      finish_row(a, row, own.column);
    } else {
      finish_row(a, row, own.value);
    }
  }
}
