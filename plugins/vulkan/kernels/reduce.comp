// REDUCE: a lane group of LANES invocations shares a row. Each invocation folds every LANES-th run,
// and the lane group then folds their results in a fixed order.
#include "lane_groups.glsl"

#define SUM 1
#define PRODUCT 2
#define MAXIMUM 3
#define MINIMUM 4
#define ARG_MAXIMUM 5
#define ARG_MINIMUM 6
#define SEEKS_HIGHEST (REDUCTION == MAXIMUM || REDUCTION == ARG_MAXIMUM)

#if IS_REAL && FLUSHES
#define add tn_gradual_add
#define multiply tn_gradual_multiply
#define less tn_gradual_less
#else
#define add(x, y) ((x) + (y))
#define multiply(x, y) ((x) * (y))
#define less(x, y) ((x) < (y))
#endif

bool is_nan(tn_term value) {
#if IS_REAL
  return tn_is_nan(value);
#else
  return false;
#endif
}

bool beats(tn_term value, tn_term other) {
  return !is_nan(other) &&
         (is_nan(value) || (SEEKS_HIGHEST ? less(other, value) : less(value, other)));
}

// `place` is the column of a winner, or -1 while there is none.
void fold(inout tn_term result, inout tn_index place, tn_term value, tn_index column) {
#if REDUCTION == SUM
  result = add(result, value);
#elif REDUCTION == PRODUCT
  result = multiply(result, value);
#elif REDUCTION == MAXIMUM || REDUCTION == MINIMUM
  result = beats(value, result) ? value : result;
#else
  if (column >= 0 &&
      (place < 0 || beats(value, result) || (column < place && !beats(result, value)))) {
    result = value;
    place = column;
  }
#endif
}

void main() {
  int lane = invocation_id() % LANES;
  tn_index row = tn_index(workgroup_id()) * (WORKGROUP_SIZE / LANES) + invocation_id() / LANES;
  tn_index length = row < a.rows ? a.length : tn_index(0);
  tn_term result = REDUCTION == SUM       ? tn_term(0)
                   : REDUCTION == PRODUCT ? tn_term(1)
                   : SEEKS_HIGHEST        ? LOWEST
                                          : HIGHEST;
  tn_index place = -1;
  for (tn_index column = lane * WIDTH; column < length; column += LANES * WIDTH) {
    tn_term values[WIDTH];
    take_run(row, column, values);
    [[unroll]] for (int i = 0; i < WIDTH; ++i) { fold(result, place, values[i], column + i); }
  }
  [[unroll]] for (int gap = 1; gap < LANES; gap *= 2) {
    fold(result, place, exchange(result, gap),
         REDUCTION >= ARG_MAXIMUM ? exchange(place, gap) : place);
  }
  if (lane == 0 && row < a.rows) {
#if REDUCTION >= ARG_MAXIMUM
    finish_row(row, max(place, tn_index(0)));
#else
    finish_row(row, result);
#endif
  }
}
