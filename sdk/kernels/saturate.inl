// F32 to an integer, for the dialects whose own conversion is undefined out of range.

#define TN_SATURATE(name, Signed, Unsigned, bits, limit)                      \
  TN_INLINE Signed tn_to_##name(float value) {                                \
    Signed most = TN_CAST(Signed, (TN_CAST(Unsigned, 1) << (bits - 1)) - 1u); \
    return tn_is_nan(value)  ? 0                                              \
           : value >= limit  ? most                                           \
           : value <= -limit ? ~most                                          \
                             : TN_CAST(Signed, value);                        \
  }
TN_SATURATE(i32, int, unsigned, 32, 2147483648.0f)
TN_SATURATE(i64, TN_I64, TN_U64, 64, 9223372036854775808.0f)
