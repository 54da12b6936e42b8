// The arithmetic of REDUCE. The file "reduce" shares a row's runs among units, and merges
// their Partials.
#define REDUCE_SUM 1
#define REDUCE_PRODUCT 2
#define REDUCE_MAXIMUM 3
#define REDUCE_ARG_MAXIMUM 5
#define GIVES_INDEX (REDUCTION >= REDUCE_ARG_MAXIMUM)
#define SEEKS_MAXIMUM (REDUCTION == REDUCE_MAXIMUM || REDUCTION == REDUCE_ARG_MAXIMUM)

#if !IS_REAL
// Integers wrap, which only unsigned arithmetic may do.
#define term_sum(x, y) TN_CAST(tn_term, TN_CAST(tn_ulong, x) + TN_CAST(tn_ulong, y))
#define term_product(x, y) TN_CAST(tn_term, TN_CAST(tn_ulong, x) * TN_CAST(tn_ulong, y))
#define term_less(x, y) ((x) < (y))
#define term_is_nan(x) false
#elif TN_FLUSHES
#define term_sum tn_gradual_add
#define term_product tn_gradual_multiply
#define term_less tn_gradual_less
#define term_is_nan tn_is_nan
#else
#define term_sum(x, y) ((x) + (y))
#define term_product(x, y) ((x) * (y))
#define term_less(x, y) ((x) < (y))
#define term_is_nan tn_is_nan
#endif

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

// NaN wins over every number.
TN_INLINE bool beats(tn_term x, tn_term y) {
  return !term_is_nan(y) && (term_is_nan(x) || (SEEKS_MAXIMUM ? term_less(y, x) : term_less(x, y)));
}

TN_INLINE tn_term merged_terms(tn_term held, tn_term offered) {
  return REDUCTION == REDUCE_SUM       ? term_sum(held, offered)
         : REDUCTION == REDUCE_PRODUCT ? term_product(held, offered)
         : beats(offered, held)        ? offered
                                       : held;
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
