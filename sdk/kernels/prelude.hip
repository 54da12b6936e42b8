// What emitted HIP calls on an AMD device. Beyond the C math functions, which hipRTC declares, it
// needs only the compiler's builtins.
#define TN_INLINE static __attribute__((device, always_inline)) inline
#define TN_TABLE static __attribute__((device)) const
#define TN_CAST(type, value) ((type)(value))
#define TN_I64 long long
#define TN_U64 unsigned long long

TN_INLINE bool tn_is_nan(float value) { return value != value; }
TN_INLINE float tn_from_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }
TN_INLINE unsigned tn_to_bits(float value) { return __builtin_bit_cast(unsigned, value); }

TN_INLINE float tn_widen_f16(unsigned bits) {
  return __builtin_bit_cast(_Float16, (unsigned short)bits);
}

TN_INLINE unsigned tn_narrow_f16(float value) {
#ifdef __AMDGCN__
  // Otherwise a product and its narrowing become one instruction, which rounds only once.
  asm("" : "+v"(value));
#endif
  return __builtin_bit_cast(unsigned short, (_Float16)value);
}
