// What emitted GLSL calls. Memory is reached through 64-bit device addresses.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types : require

#define TN_INLINE
#define TN_TABLE const
#define TN_CAST(type, value) type(value)
#define TN_I64 int64_t
#define TN_U64 uint64_t
#define unsigned uint

// On bits, because a driver may assume that no float is NaN.
bool tn_is_nan(float value) { return (floatBitsToUint(value) & 0x7fffffffu) > 0x7f800000u; }
float tn_from_bits(uint bits) { return uintBitsToFloat(bits); }
uint tn_to_bits(float value) { return floatBitsToUint(value); }

// The same float, of which a compiler knows nothing: it would fold x * 0, x / 0 and x - x, whatever
// x is. A plugin may define TN_RUN_TIME_ZERO anew, as one of its kernels' arguments.
#define TN_RUN_TIME_ZERO (gl_NumWorkGroups.z >> 31u)
#define tn_opaque(value) uintBitsToFloat(floatBitsToUint(value) + TN_RUN_TIME_ZERO)

// NVIDIA's driver 580 can miscompile a signed 64-bit division by a constant that is repeated, as in
// i / 5 / 5. Its unsigned division is right.
#define TN_QUOTIENT tn_signed_quotient
int tn_signed_quotient(int a, int b) { return a / b; }
int64_t tn_signed_quotient(int64_t a, int64_t b) {
  const uint64_t x = a < 0 ? 0ul - uint64_t(a) : uint64_t(a);
  const uint64_t y = b < 0 ? 0ul - uint64_t(b) : uint64_t(b);
  const uint64_t quotient = x / y;
  return int64_t((a < 0) != (b < 0) ? 0ul - quotient : quotient);
}

float tn_widen_f16(uint bits) { return unpackHalf2x16(bits).x; }
