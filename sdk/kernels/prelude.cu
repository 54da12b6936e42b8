// What emitted CUDA C++ calls. It includes no header, so NVRTC needs no toolkit at run time.
#define TN_INLINE static __device__ __forceinline__
#define TN_TABLE static __device__ __align__(16) const
#define TN_CAST(type, value) ((type)(value))
#define TN_I64 long long
#define TN_U64 unsigned long long

TN_INLINE bool tn_is_nan(float value) { return value != value; }

// A function, so that a kernel can hide it with a quicker one.
TN_INLINE float tn_divide_f32(float a, float b) { return a / b; }

TN_INLINE float tn_from_bits(unsigned bits) { return __uint_as_float(bits); }
TN_INLINE unsigned tn_to_bits(float value) { return __float_as_uint(value); }

TN_INLINE float tn_widen_f16(unsigned bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)bits));
  return value;
}

TN_INLINE unsigned tn_narrow_f16(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

TN_INLINE int tn_to_i32(float value) { return value != value ? 0 : __float2int_rz(value); }
TN_INLINE long long tn_to_i64(float value) { return value != value ? 0 : __float2ll_rz(value); }
