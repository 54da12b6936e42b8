// The math of the IR under its names in C. GLSL's own functions are less exact than the IR asks, or
// undefined over part of their range.

const uint kTnInfinity = 0x7f800000u;
const uint kTnNan = 0x7fc00000u;

// packHalf2x16 may round either way.
uint tn_narrow_f16(float value) {
  uint bits = tn_to_bits(value);
  uint code = tn_small_float(bits & 0x7fffffffu, 10u, 113u, 0x7c00u);
  return tn_is_nan(value) ? 0x7e00u : code | ((bits >> 16u) & 0x8000u);
}

bool tn_is_finite(float value) { return (tn_to_bits(value) & kTnInfinity) != kTnInfinity; }

float tn_with_sign(float magnitude, float of) {
  return tn_from_bits((tn_to_bits(magnitude) & 0x7fffffffu) | (tn_to_bits(of) & 0x80000000u));
}

#define floorf floor
#define ceilf ceil
#define rintf roundEven
#define fabsf abs
#define fmaxf max
#define expf exp

float sqrtf(float x) { return x < 0.0 ? tn_from_bits(kTnNan) : sqrt(x); }

float rsqrtf(float x) {
  return x < 0.0    ? tn_from_bits(kTnNan)
         : x == 0.0 ? tn_with_sign(tn_from_bits(kTnInfinity), x)
                    : inversesqrt(x);
}

// With x = m 2^e and m near 1, log m is twice the series of atanh((m - 1) / (m + 1)).
float logf(float x) {
  uint bits = tn_to_bits(x);
  if (bits - 1u >= kTnInfinity - 1u) {
    return tn_from_bits(bits << 1u == 0u ? 0xff800000u : bits == kTnInfinity ? bits : kTnNan);
  }
  int lift = max(23 - findMSB(bits), 0);  // of a subnormal
  uint centred = (bits << lift) - 0x3f3504f3u;
  float m = tn_from_bits((centred & 0x007fffffu) + 0x3f3504f3u);
  float s = (m - 1.0) / (m + 1.0);
  float t = s * s;
  float series = 1.0 + t * (1.0 / 3.0 + t * (1.0 / 5.0 + t * (1.0 / 7.0 + t / 9.0)));
  return float((int(centred) >> 23) - lift) * 0.693147181 + 2.0 * s * series;
}

// sin(x + quarters * pi / 2). The angle becomes a fraction of a turn in 64-bit integers, since fma
// need not be fused.
float tn_sine(float x, uint quarters) {
  const uint64_t kInverseTurn = 0x28be60db9391054aul;  // 2^64 / (2 pi)
  uint bits = tn_to_bits(x);
  int shift = int((bits >> 23u) & 0xffu) - 150;
  float rest = x;
  if (abs(x) > 0.75) {
    uint64_t turns = shift < 0 ? kInverseTurn >> -shift : kInverseTurn << (shift & 63);
    turns *= uint64_t((bits & 0x007fffffu) | 0x00800000u);
    uint angle = uint((x < 0.0 ? 0ul - turns : turns) >> 32);
    quarters += (angle + 0x20000000u) >> 30u;
    rest = float(int(angle << 2u)) * (1.57079633 / 4294967296.0);
  }
  float t = rest * rest;
  float value =
      (quarters & 1u) == 0u
          ? rest * (1.0 + t * (-1.0 / 6.0 + t * (1.0 / 120.0 + t * (-1.0 / 5040.0 + t / 362880.0))))
          : 1.0 + t * (-0.5 + t * (1.0 / 24.0 + t * (-1.0 / 720.0 + t / 40320.0)));
  return !tn_is_finite(x) ? tn_from_bits(kTnNan) : (quarters & 2u) == 0u ? value : -value;
}
float sinf(float x) { return tn_sine(x, 0u); }
float cosf(float x) { return tn_sine(x, 1u); }

float tanhf(float x) {
  float t = x * x;
  float near = x * (1.0 + t * (-1.0 / 3.0 + t * (2.0 / 15.0 - t * (17.0 / 315.0))));
  float far = 1.0 - 2.0 / (exp(min(2.0 * abs(x), 40.0)) + 1.0);
  return tn_is_nan(x) ? x : t < 0.04 ? near : tn_with_sign(far, x);
}

// Near 0 its Taylor series; elsewhere formula 7.1.26 of Abramowitz and Stegun.
float erff(float x) {
  float t = x * x;
  float near =
      x * 1.12837917 * (1.0 + t * (-1.0 / 3.0 + t * (0.1 + t * (-1.0 / 42.0 + t / 216.0))));
  float u = 1.0 / (1.0 + 0.3275911 * min(abs(x), 6.0));
  float tail = u * (0.254829592 +
                    u * (-0.284496736 + u * (1.421413741 + u * (-1.453152027 + u * 1.061405429))));
  return tn_is_nan(x) ? x : t < 0.15 ? near : tn_with_sign(1.0 - tail * exp(-min(t, 36.0)), x);
}

float powf(float x, float y) {
  if (y == 0.0 || x == 1.0 || (x == -1.0 && !tn_is_finite(y) && !tn_is_nan(y))) {
    return 1.0;
  }
  bool whole = floor(y) == y;
  if (tn_is_nan(x) || tn_is_nan(y) || (tn_to_bits(x) > 0x80000000u && tn_is_finite(x) && !whole)) {
    return tn_from_bits(kTnNan);
  }
  precise float exponent = y * logf(tn_with_sign(x, 1.0));  // y times exp's own factor may overflow
  float magnitude = exp(exponent);
  return whole && floor(y * 0.5) != y * 0.5 ? tn_with_sign(magnitude, x) : magnitude;
}

// Exact: the long division of the two significands, 8 bits at a time.
float fmodf(float x, float y) {
  uint a = tn_to_bits(x) & 0x7fffffffu;
  uint b = tn_to_bits(y) & 0x7fffffffu;
  if (a >= kTnInfinity || b == 0u || b > kTnInfinity || a < b) {
    return a < b && b <= kTnInfinity ? x : tn_from_bits(kTnNan);
  }
  uint high = max(a >> 23u, 1u) - 1u;
  uint low = max(b >> 23u, 1u) - 1u;
  uint divisor = b - (low << 23u);
  uint rest = (a - (high << 23u)) % divisor;
  for (uint left = high - low; left > 0u; left -= min(left, 8u)) {
    rest = (rest << min(left, 8u)) % divisor;
  }
  uint lift = min(uint(23 - findMSB(rest)), low);
  return tn_with_sign(tn_from_bits(rest == 0u ? 0u : (rest << lift) + ((low - lift) << 23u)), x);
}
