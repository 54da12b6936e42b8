// How REDUCE and SCAN combine two values.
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
