// A thread's products of signed bytes, and its rounding of 16 floats to integers for them.
#include "codes.inl"

// Each code less its zero, as a signed byte.
TN_INLINE Vector signed_bytes(const Codes& codes) {
  Vector bytes;
  FOR(i, 4) {
    const tn_uint word = codes.words[i];
    bytes.words[i] =
        codes.zero == 0 ? word : (word + TN_EACH_BYTE(128 - codes.zero)) ^ TN_EACH_BYTE(128);
  }
  return bytes;
}

TN_INLINE int dot_four_bytes(tn_uint x, tn_uint y, int sum) {
#if defined(DOT_MIXED_SIGNS)
  return __builtin_amdgcn_sudot4(true, x, true, y, sum, false);
#elif defined(DOT_SIGNED)
  return __builtin_amdgcn_sdot4(x, y, sum, false);
#else
  FOR(i, 4) { sum += (signed char)(x >> 8 * i) * (signed char)(y >> 8 * i); }
  return sum;
#endif
}

TN_INLINE int dot_bytes(const Vector& x, const Vector& y, int sum = 0) {
  FOR(i, 4) { sum = dot_four_bytes(x.words[i], y.words[i], sum); }
  return sum;
}

TN_INLINE Vector low_bytes(const int integers[16]) {
  Vector bytes{};
  FOR(i, 16) { bytes.words[i / 4] |= (tn_uint)(integers[i] & 0xff) << i % 4 * 8; }
  return bytes;
}

// A value is about step * integer. The step is NaN if a value is not finite.
struct Rounded {
  int integers[16];
  float step;
  float sum;  // of the integers
};

// The peak becomes kTop. A power of two first brings it near 1, where its reciprocal is finite.
template <int kTop>
TN_INLINE Rounded rounded_to(const float values[16]) {
  constexpr tn_uint kLeastNormal = 0x00800000u;
  constexpr tn_uint kInfinite = 0x7f800000u;
  tn_uint peak = kLeastNormal;
  FOR(i, 16) { peak = tn_max(peak, tn_to_bits(values[i]) & 0x7fffffffu); }
  const int exponent = (int)(peak >> 23) - 127;
  const float near_one = ldexpf(tn_from_bits(peak), -exponent);
  const float factor = kTop / near_one;
  Rounded rounded;
  rounded.step =
      peak >= kInfinite ? tn_from_bits(0x7fc00000u) : ldexpf(near_one * (1.0f / kTop), exponent);
  rounded.sum = 0.0f;
  FOR(i, 16) {
    const float whole = peak >= kInfinite ? 0.0f : rintf(ldexpf(values[i], -exponent) * factor);
    rounded.integers[i] = (int)whole;
    rounded.sum += whole;
  }
  return rounded;
}
