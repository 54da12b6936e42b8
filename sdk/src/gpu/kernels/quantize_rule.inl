// The arithmetic of abi/scheme.h's rule, in every dialect. TOP is the largest code.
// clang-format off
#define INFINITE_BITS 0x7f800000u

TN_INLINE tn_uint magnitude_bits(float value) { return tn_to_bits(value) & 0x7fffffffu; }

#ifdef TN_EXACT_DIVISION
TN_INLINE float divide_exactly(float x, float y) { return x / y; }
#else
// Long division of the significands, with two bits more than are kept.
TN_INLINE float divide_exactly(float x, float y) {
  const tn_uint negative = (tn_to_bits(x) ^ tn_to_bits(y)) & 0x80000000u;
  tn_uint above = magnitude_bits(x);
  tn_uint below = magnitude_bits(y);
  if (above == 0u || below == 0u || above >= INFINITE_BITS || below >= INFINITE_BITS) {
    if (above == below || above > INFINITE_BITS || below > INFINITE_BITS) {
      return tn_from_bits(0x7fc00000u);
    }
    return tn_from_bits(negative | (above > below && (above == INFINITE_BITS || below == 0u)
                                        ? INFINITE_BITS : 0u));
  }
  const tn_uint above_field = above < 0x800000u ? 0u : (above >> 23u) - 1u;
  const tn_uint below_field = below < 0x800000u ? 0u : (below >> 23u) - 1u;
  int exponent = TN_CAST(int, above_field) - TN_CAST(int, below_field) + 127;
  above -= above_field << 23u;
  below -= below_field << 23u;
  for (; below < 0x800000u; below <<= 1u) {
    ++exponent;
  }
  for (; above < below; above <<= 1u) {
    --exponent;
  }
  const int dropped = exponent < 1 ? 3 - exponent : 2;
  if (exponent > 254 || dropped > 27) {
    return tn_from_bits(negative | (exponent > 254 ? INFINITE_BITS : 0u));
  }
  const tn_ulong dividend = TN_CAST(tn_ulong, above) << 25u;
  const tn_uint quotient = TN_CAST(tn_uint, dividend / TN_CAST(tn_ulong, below));
  const bool inexact = TN_CAST(tn_ulong, quotient) * TN_CAST(tn_ulong, below) != dividend;
  const tn_uint kept = quotient >> dropped;
  const tn_uint rest = quotient - (kept << dropped);
  const tn_uint tie = 1u << (dropped - 1);
  const bool up = rest > tie || (rest == tie && (inexact || (kept & 1u) != 0u));
  const tn_uint field = exponent < 1 ? 0u : TN_CAST(tn_uint, exponent - 1);
  return tn_from_bits(negative | ((field << 23u) + kept + (up ? 1u : 0u)));
}
#endif

TN_INLINE float greater_peak(float peak, float value) {
  const tn_uint held = magnitude_bits(peak);
  const tn_uint offered = magnitude_bits(value);
  const bool wins = offered > held || (offered == held && tn_to_bits(value) == offered);
  return wins && offered < INFINITE_BITS ? value : peak;
}

TN_INLINE float saturated(float value, float least, float most) {
  return value < least ? least : value > most ? most : value;
}

TN_INLINE float ideal_scale(float peak, bool keeps_sign) {
  return keeps_sign ? divide_exactly(peak, -(TOP + 1.0f))
                    : divide_exactly(tn_from_bits(magnitude_bits(peak)), TOP);
}

TN_INLINE tn_uint code_of(float value, float step_size) {
  const float quotient = magnitude_bits(step_size) == 0u ? 0.0f : divide_exactly(value, step_size);
  const float code = magnitude_bits(quotient) > INFINITE_BITS ? 0.0f
                                                              : saturated(quotient, BOTTOM, TOP);
#ifdef ENCODE_CODE
  return ENCODE_CODE(code);
#else
  return TN_CAST(tn_uint, TN_CAST(int, rintf(code))) & ((1u << CODE_BITS) - 1u);
#endif
}
