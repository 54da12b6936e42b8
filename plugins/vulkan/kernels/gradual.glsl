// Gradual underflow, for a driver that takes subnormal f32 values as zero.
//
// Each operation first runs as the hardware has it. Where that may have lost a subnormal, it runs
// again on operands that integer arithmetic has made 2^64 times larger.

const float kTiny =
    7.8886090522101181e-31;  // 2^-100: beside more than this a subnormal rounds away
const float kLift = 18446744073709551616.0;        // 2^64
const float kLiftedUnit = 2.5849394142282115e-26;  // 2^-85, the least subnormal once it is lifted

uint unsigned_bits(float x) { return floatBitsToUint(x) & 0x7fffffffu; }
bool is_tiny(float x) { return unsigned_bits(x) < floatBitsToUint(kTiny); }

float lifted(float x) {
  uint bits = unsigned_bits(x);
  precise float result =
      bits < 0x00800000u ? tn_with_sign(float(bits) * kLiftedUnit, x) : x * kLift;
  return result;
}

float lowered(float x) {
  precise float invocations = abs(x) * (1.0 / kLiftedUnit);
  precise float result = invocations < 8388608.0
                             ? tn_with_sign(uintBitsToFloat(uint(roundEven(invocations))), x)
                             : x * (1.0 / kLift);
  return result;
}

// Two values in the same order.
vec2 comparable(float x, float y) {
  [[dont_flatten]] if (is_tiny(x) && is_tiny(y)) { return vec2(lifted(x), lifted(y)); }
  return vec2(x, y);
}

float tn_gradual_negate(float x) { return uintBitsToFloat(floatBitsToUint(x) ^ 0x80000000u); }
float tn_gradual_abs(float x) { return uintBitsToFloat(unsigned_bits(x)); }
float tn_gradual_floor(float x) { return floor(is_tiny(x) ? lifted(x) : x); }
float tn_gradual_ceil(float x) { return ceil(is_tiny(x) ? lifted(x) : x); }
float tn_gradual_pow(float x, float y) { return powf(x, is_tiny(y) ? lifted(y) : y); }

float tn_gradual_sqrt(float x) {
  return sqrtf(is_tiny(x) ? lifted(x) : x) * (is_tiny(x) ? 1.0 / 4294967296.0 : 1.0);
}

float tn_gradual_rsqrt(float x) {
  return rsqrtf(is_tiny(x) ? lifted(x) : x) * (is_tiny(x) ? 4294967296.0 : 1.0);
}

float tn_gradual_add(float x, float y) {
  float sum = x + y;
  [[dont_flatten]] if (max(abs(x), abs(y)) < kTiny) { sum = lowered(lifted(x) + lifted(y)); }
  return sum;
}

float tn_gradual_subtract(float x, float y) { return tn_gradual_add(x, tn_gradual_negate(y)); }

// A lost subnormal leaves 0, or against an infinity NaN.
float tn_gradual_multiply(float x, float y) {
  float product = x * y;
  [[dont_flatten]] if (!(abs(product) > 0.0)) {
    precise float larger = unsigned_bits(x) < unsigned_bits(y) ? lifted(x) * y : x * lifted(y);
    product = lowered(larger);
  }
  return product;
}

// A division may go through the reciprocal, which is subnormal for a huge divisor.
float tn_gradual_divide(float x, float y) {
  float quotient = x / y;
  [[dont_flatten]] if (is_tiny(y) || abs(y) > kLift || abs(x) < 16.0 / kLift) {
    bool small = abs(x) < 16.0 / kLift;
    bool huge = abs(y) > kLift;
    precise float moved = (small ? lifted(x) : x) / (is_tiny(y) ? lifted(y)
                                                     : huge     ? y * (1.0 / kLift)
                                                                : y);
    int lifts = int(small) + int(huge) - int(is_tiny(y));
    quotient = lifts < 0    ? moved * kLift
               : lifts == 0 ? moved
                            : lowered(lifts == 1 ? moved : lowered(moved));
  }
  return quotient;
}

#define GRADUAL_COMPARISON(name, relation)   \
  bool tn_gradual_##name(float x, float y) { \
    vec2 both = comparable(x, y);            \
    return both.x relation both.y;           \
  }
GRADUAL_COMPARISON(equal, ==)
GRADUAL_COMPARISON(not_equal, !=)
GRADUAL_COMPARISON(less, <)
GRADUAL_COMPARISON(less_equal, <=)

float tn_gradual_minimum(float x, float y) { return tn_gradual_less(x, y) || tn_is_nan(x) ? x : y; }
float tn_gradual_maximum(float x, float y) { return tn_gradual_less(y, x) || tn_is_nan(x) ? x : y; }

#define TN_PLANE_ADD tn_gradual_add
#define TN_PLANE_MAXIMUM tn_gradual_maximum
