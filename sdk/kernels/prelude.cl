// What emitted OpenCL C calls. It needs version 1.2, and no extension.
#define TN_INLINE static inline __attribute__((always_inline))
#define TN_TABLE constant
#define TN_CAST(type, value) ((type)(value))
#define TN_I64 long
#define TN_U64 ulong

TN_INLINE bool tn_is_nan(float value) { return isnan(value); }
TN_INLINE float tn_from_bits(uint bits) { return as_float(bits); }
TN_INLINE uint tn_to_bits(float value) { return as_uint(value); }

TN_INLINE float tn_widen_f16(uint bits) {
  const ushort stored = (ushort)bits;
  return vload_half(0, (const half*)&stored);
}

TN_INLINE uint tn_narrow_f16(float value) {
  ushort stored;
  vstore_half_rte(value, 0, (half*)&stored);
  return stored;
}

// The emitter calls math functions by their names in C.
#define floorf floor
#define ceilf ceil
#define rintf rint
#define fabsf fabs
#define fmaxf fmax
#define sqrtf sqrt
#define rsqrtf rsqrt
#define expf exp
#define logf log
#define sinf sin
#define cosf cos
#define tanhf tanh
#define erff erf
#define powf pow
#define fmodf fmod
