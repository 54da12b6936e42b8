// What generated code is written with, in every dialect. gpu/source.hpp describes it.
// clang-format off
#define tn_uint unsigned
#define tn_long TN_I64
#define tn_ulong TN_U64

#ifdef TN_IN_GLSL
#extension GL_EXT_control_flow_attributes : require
#define TN_INOUT inout
#define TN_UNROLL [[unroll]]
#define TN_PARAMETERS
#define TN_ARGUMENTS
#define TN_STRUCT(Name) struct Name
#else
#define TN_INOUT
#define TN_UNROLL _Pragma("unroll")
#ifndef TN_PARAMETERS
#define TN_PARAMETERS const Arguments a,
#endif
#define TN_ARGUMENTS a,
#define TN_STRUCT(Name) typedef struct Name Name; struct Name
#endif
#define TN_UNROLL_LOADS(count)

#define tn_decode_f32 tn_from_bits
#define tn_encode_f32 tn_to_bits
#define tn_decode_f16 tn_widen_f16
#define tn_encode_f16 tn_narrow_f16
#define tn_decode_bf16 tn_widen_bf16
#define tn_encode_bf16 tn_narrow_bf16
#define tn_decode_f8_e4m3 tn_widen_f8_e4m3
#define tn_encode_f8_e4m3 tn_narrow_f8_e4m3
#define tn_decode_f8_e5m2 tn_widen_f8_e5m2
#define tn_encode_f8_e5m2 tn_narrow_f8_e5m2
#define tn_decode_e8m0 tn_widen_e8m0
#define tn_encode_e8m0 tn_narrow_e8m0
#define tn_encode_f4_e2m1 tn_narrow_f4_e2m1
// As GGUF reads its factors of 8 bits.
#define tn_decode_gguf_e8m0(bits) tn_from_bits((bits) < 2u ? 0x00200000u << (bits) : ((bits) - 1u) << 23u)
#define tn_decode_gguf_f8_e4m3(bits) (tn_widen_f16((bits) == 127u ? 0u : ((bits) & 127u) << 7u) * 256.0f)

#define tn_decode_bool(bits) ((bits) != 0u)
#define tn_encode_bool(value) ((value) ? 1u : 0u)
#define tn_decode_u8(bits) TN_CAST(int, bits)
#define tn_encode_u8(value) (TN_CAST(tn_uint, value) & 0xffu)
#define tn_decode_i8(bits) (TN_CAST(int, (bits) << 24u) >> 24)
#define tn_encode_i8 tn_encode_u8
#define tn_decode_i16(bits) (TN_CAST(int, (bits) << 16u) >> 16)
#define tn_encode_i16(value) (TN_CAST(tn_uint, value) & 0xffffu)
#define tn_decode_i32(bits) TN_CAST(int, bits)
#define tn_encode_i32(value) TN_CAST(tn_uint, value)

// Neither operand is negative, and unsigned division is the cheaper.
#define tn_quotient(x, y) TN_CAST(tn_index, TN_CAST(tn_unsigned_index, x) / TN_CAST(tn_unsigned_index, y))
#define tn_modulo(x, y) TN_CAST(tn_index, TN_CAST(tn_unsigned_index, x) % TN_CAST(tn_unsigned_index, y))

#define tn_min(x, y) ((y) < (x) ? (y) : (x))
#define tn_max(x, y) ((y) > (x) ? (y) : (x))
#define TN_MINUS_INFINITY tn_from_bits(0xff800000u)

TN_INLINE int tn_clamp_to(int value, int most) {
  return value < 0 ? 0 : value > most ? most : value;
}
