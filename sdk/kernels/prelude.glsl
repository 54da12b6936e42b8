// What emitted GLSL calls. Memory is reached through 64-bit device addresses.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types : require

#define TN_INLINE
#define TN_CAST(type, value) type(value)
#define TN_I64 int64_t
#define TN_U64 uint64_t
#define unsigned uint

// On bits, because a driver may assume that no float is NaN.
bool tn_is_nan(float value) { return (floatBitsToUint(value) & 0x7fffffffu) > 0x7f800000u; }
float tn_from_bits(uint bits) { return uintBitsToFloat(bits); }
uint tn_to_bits(float value) { return floatBitsToUint(value); }

float tn_widen_f16(uint bits) { return unpackHalf2x16(bits).x; }
