// The small float types, in the C that every dialect shares. It follows the dialect's prelude.

TN_INLINE float tn_widen_bf16(unsigned bits) { return tn_from_bits(bits << 16u); }

TN_INLINE unsigned tn_narrow_bf16(float value) {
  unsigned bits = tn_to_bits(value);
  return tn_is_nan(value) ? 0x7fc0u : (bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u;
}

TN_INLINE float tn_widen_f8_e5m2(unsigned bits) { return tn_widen_f16(bits << 8u); }

// As an f16, the same bits under one more exponent bit are 256 times too small.
TN_INLINE float tn_widen_f8_e4m3(unsigned bits) {
  unsigned moved = ((bits & 0x80u) << 8u) | ((bits & 0x7fu) << 7u);
  return (bits & 0x7fu) == 0x7fu ? tn_from_bits(0x7fc00000u) : tn_widen_f16(moved) * 256.0f;
}

TN_INLINE float tn_widen_e8m0(unsigned bits) {
  return tn_from_bits(bits == 255u ? 0x7fc00000u : bits == 0u ? 0x00400000u : bits << 23u);
}

// The code of a magnitude that is not NaN, in a float of `mantissa` bits whose least normal number
// has the f32 exponent field `least`. It rounds to nearest even, and saturates at the code `top`.
TN_INLINE unsigned tn_small_float(unsigned magnitude, unsigned mantissa, unsigned least,
                                  unsigned top) {
  unsigned dropped = 23u - mantissa;
  if (magnitude < (least << 23u)) {
    // Adding this power of two leaves the subnormal's code in the sum's low bits.
    unsigned anchor = (least + dropped) << 23u;
    return tn_to_bits(tn_from_bits(magnitude) + tn_from_bits(anchor)) - anchor;
  }
  unsigned rounded = magnitude + (1u << (dropped - 1u)) - 1u + ((magnitude >> dropped) & 1u);
  unsigned code = (rounded >> dropped) - ((least - 1u) << mantissa);
  return code < top ? code : top;
}

TN_INLINE unsigned tn_narrow_f8_e4m3(float value) {
  unsigned bits = tn_to_bits(value);
  unsigned code = tn_small_float(bits & 0x7fffffffu, 3u, 121u, 0x7eu);
  return tn_is_nan(value) ? 0x7fu : code | ((bits >> 24u) & 0x80u);
}

TN_INLINE unsigned tn_narrow_f8_e5m2(float value) {
  unsigned bits = tn_to_bits(value);
  unsigned code = tn_small_float(bits & 0x7fffffffu, 2u, 113u, 0x7bu);
  return tn_is_nan(value) ? 0x7fu : code | ((bits >> 24u) & 0x80u);
}

TN_INLINE unsigned tn_narrow_f4_e2m1(float value) {
  unsigned bits = tn_to_bits(value);
  unsigned code = tn_small_float(bits & 0x7fffffffu, 1u, 127u, 7u);
  return tn_is_nan(value) ? 0u : code | ((bits >> 28u) & 8u);
}

// Rounds a magnitude up to a power of two.
TN_INLINE unsigned tn_narrow_e8m0(float value) {
  unsigned magnitude = tn_to_bits(value) & 0x7fffffffu;
  unsigned code = magnitude <= 0x00400000u ? 0u : (magnitude + 0x007fffffu) >> 23u;
  return tn_is_nan(value) ? 255u : code < 254u ? code : 254u;
}
