// The arithmetic of REDUCE. The file "reduce" shares a row's runs among units, and merges
// their Partials.
#include "terms"

// The reduction of some of a row's values. `column` is the winner's, and counts only if
// GIVES_INDEX.
TN_STRUCT(Partial) {
  tn_term value;
  tn_index column;
};

TN_INLINE Partial partial_of(tn_term value, tn_index column) {
  Partial partial;
  partial.value = value;
  partial.column = GIVES_INDEX ? column : TN_CAST(tn_index, 0);
  return partial;
}

// Any column comes before this one, and an empty row keeps it: 0.
TN_INLINE Partial empty_partial(tn_index row_length) {
  const tn_term worst = SEEKS_MAXIMUM ? LOWEST : HIGHEST;
  const tn_term neutral = TN_CAST(tn_term, REDUCTION == REDUCE_PRODUCT ? 1 : 0);
  return partial_of(REDUCTION < REDUCE_MAXIMUM ? neutral : worst, row_length);
}

TN_INLINE Partial merged(Partial held, Partial offered) {
#if GIVES_INDEX
  const bool wins = offered.column < held.column ? !beats(held.value, offered.value)
                                                 : beats(offered.value, held.value);
  return partial_of(wins ? offered.value : held.value, wins ? offered.column : held.column);
#else
  return partial_of(merged_terms(held.value, offered.value), held.column);
#endif
}

TN_INLINE Partial with_run(TN_PARAMETERS Partial partial, tn_index row, tn_index column) {
  tn_term values[WIDTH];
  take_run(TN_ARGUMENTS row, column, values);
  TN_UNROLL for (int i = 0; i < WIDTH; ++i) {
    partial = merged(partial, partial_of(values[i], column + i));
  }
  return partial;
}

TN_INLINE void finish_partial(TN_PARAMETERS tn_index row, Partial partial) {
#if GIVES_INDEX
  finish_row(TN_ARGUMENTS row, partial.column);
#else
  finish_row(TN_ARGUMENTS row, partial.value);
#endif
}
