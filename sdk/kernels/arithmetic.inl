// Arithmetic whose edge cases the IR defines, in the C that every dialect shares.

TN_INLINE float tn_minimum_f32(float a, float b) { return a < b || tn_is_nan(a) ? a : b; }
TN_INLINE float tn_maximum_f32(float a, float b) { return a > b || tn_is_nan(a) ? a : b; }

#ifndef TN_QUOTIENT
#define TN_QUOTIENT(a, b) ((a) / (b))
#endif

// GLSL leaves % undefined for negative operands.
#define TN_INTEGER_DIVISION(name, Signed, Unsigned)                                               \
  TN_INLINE Signed tn_divide_##name(Signed a, Signed b) {                                         \
    return b == 0 ? 0 : b == -1 ? TN_CAST(Signed, 0u - TN_CAST(Unsigned, a)) : TN_QUOTIENT(a, b); \
  }                                                                                               \
  TN_INLINE Signed tn_remainder_##name(Signed a, Signed b) {                                      \
    return b == 0 || b == -1 ? 0 : a - TN_QUOTIENT(a, b) * b;                                     \
  }
TN_INTEGER_DIVISION(i32, int, unsigned)
TN_INTEGER_DIVISION(i64, TN_I64, TN_U64)
