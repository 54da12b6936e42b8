// Arithmetic whose edge cases the IR defines, in the C that every dialect shares.

TN_INLINE float tn_minimum_f32(float a, float b) { return a < b || a != a ? a : b; }
TN_INLINE float tn_maximum_f32(float a, float b) { return a > b || a != a ? a : b; }

#define TN_INTEGER_DIVISION(name, Signed, Unsigned)                  \
  TN_INLINE Signed tn_divide_##name(Signed a, Signed b) {            \
    return b == 0 ? 0 : b == -1 ? (Signed)(0 - (Unsigned)a) : a / b; \
  }                                                                  \
  TN_INLINE Signed tn_remainder_##name(Signed a, Signed b) { return b == 0 || b == -1 ? 0 : a % b; }
TN_INTEGER_DIVISION(i32, int, unsigned)
TN_INTEGER_DIVISION(i64, long long, unsigned long long)
