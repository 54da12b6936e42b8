// Elementary functions, within the bounds of abi/ir.h. The polynomials are Taylor series unless a
// comment names another source.
#pragma once

#include "kernels/vectors.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {

/// The coefficients run from the constant term up.
template <class... Higher>
HWY_INLINE Floats polynomial(Floats x, double constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(static_cast<float>(constant));
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(static_cast<float>(constant)));
  }
}

// The first part of ln 2 is short enough for its product with an exponent to be exact.
constexpr float kLn2High = 0.693359375F;
constexpr float kLn2Low = -2.12194440e-4F;

/// Results below 3e-38 are 0, which spares the processor its slow path for subnormals.
HWY_INLINE Floats exponential(Floats x) {
  const Floats least = splat(-86.5F);
  const Floats bounded = hn::Min(hn::Max(x, least), splat(89.0F));
  const Ints exponent = hn::NearestInt(bounded * splat(1.44269504F));
  const Floats whole = to_floats(exponent);
  const Floats rest =
      hn::NegMulAdd(whole, splat(kLn2Low), hn::NegMulAdd(whole, splat(kLn2High), bounded));
  // Twice the series and half the power, because 2^128 is no float.
  const Floats doubled = polynomial(rest, 2, 2, 1, 2.0 / 6, 2.0 / 24, 2.0 / 120, 2.0 / 720);
  const Floats result = doubled * from_bits(hn::ShiftLeft<23>(exponent + splat(126)));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::IfThenZeroElse(x < least, result));
}

/// The same for x that is at most 0, as in a softmax, in fewer steps. NaN stays NaN.
HWY_INLINE Floats exponential_of_negative(Floats x) {
  // Added to this, a float is rounded to an integer, which then stands in the sum's low bits.
  const Floats rounder = splat(0x1.8p23F + 127);
  const Floats shifted = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Floats whole = shifted - rounder;
  const Floats rest =
      hn::NegMulAdd(whole, splat(kLn2Low), hn::NegMulAdd(whole, splat(kLn2High), x));
  const Floats series = polynomial(rest, 1, 1, 0.5, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720);
  return hn::IfThenZeroElse(x < splat(-86.5F),
                            series * from_bits(hn::ShiftLeft<23>(bits_of(shifted))));
}

HWY_INLINE Floats logarithm(Floats x) {
  constexpr int32_t kRootOfHalf = 0x3f3504f3;
  const auto subnormal = x < splat(0x1p-126F);
  const Ints bits = bits_of(hn::IfThenElse(subnormal, x * splat(0x1p23F), x));
  const Ints exponent = hn::ShiftRight<23>(bits - splat(kRootOfHalf));
  const Floats mantissa = from_bits(bits - hn::ShiftLeft<23>(exponent));
  const Floats whole = to_floats(exponent) - hn::IfThenElseZero(subnormal, splat(23.0F));
  const Floats ratio = (mantissa - splat(1.0F)) / (mantissa + splat(1.0F));
  const Floats series = ratio * polynomial(ratio * ratio, 2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9);
  Floats result = hn::MulAdd(whole, splat(kLn2High), hn::MulAdd(whole, splat(kLn2Low), series));
  result = hn::IfThenElse(x < splat(kInfinity), result, x);
  result = hn::IfThenElse(x == splat(0.0F), splat(-kInfinity), result);
  return hn::IfThenElse(x < splat(0.0F), splat(std::numeric_limits<float>::quiet_NaN()), result);
}

/// sin(x + quarter_turns * pi / 2), for 0 or 1 quarter turns.
HWY_INLINE Floats sine(Floats x, int32_t quarter_turns) {
  const Ints turns = hn::NearestInt(x * splat(0.636619772F));
  Floats rest = hn::NegMulAdd(to_floats(turns), splat(0x1.921fb6p0F), x);
  rest = hn::NegMulAdd(to_floats(turns), splat(-0x1.777a5cp-25F), rest);
  const Floats square = rest * rest;
  const Floats odd = rest * polynomial(square, 1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880);
  const Floats even =
      polynomial(square, 1, -1.0 / 2, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800);
  const Ints quadrant = turns + splat(quarter_turns);
  const Ints chosen = hn::IfThenElse(masked(quadrant, 1) == splat(0), bits_of(odd), bits_of(even));
  const Floats result = from_bits(hn::Xor(chosen, hn::ShiftLeft<30>(masked(quadrant, 2))));
  // Subtracting multiples of pi / 2 is exact only with a fused multiply-add, and only so far.
  constexpr float kReach = HWY_NATIVE_FMA ? 0x1p20F : 2;
  if (hn::AllTrue(kFloats, hn::Abs(x) <= splat(kReach))) {
    return result;
  }
  float lanes[kLanes];
  store(x, lanes);
  for (float& lane : lanes) {
    lane = quarter_turns == 0 ? std::sin(lane) : std::cos(lane);
  }
  return hn::IfThenElse(hn::Abs(x) <= splat(kReach), result, load(lanes));
}

HWY_INLINE Floats sigmoid(Floats x) {
  return splat(1.0F) / (splat(1.0F) + exponential(hn::Neg(x)));
}

HWY_INLINE Floats hyperbolic_tangent(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats decay = exponential(size * splat(-2.0F));
  const Floats far = (splat(1.0F) - decay) / (splat(1.0F) + decay);
  const Floats near = size * polynomial(x * x, 1, -1.0 / 3, 2.0 / 15, -17.0 / 315, 62.0 / 2835);
  return hn::CopySign(hn::IfThenElse(size < splat(0.25F), near, far), x);
}

/// Minimax fits: of erf(x) / x up to 0.75, and from there of the logarithm of 1 - erf(x), which
/// keeps GELU's left tail accurate.
HWY_INLINE Floats error_function(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats near = size * polynomial(x * x, 1.128379086, -0.3761192945, 0.1127373368,
                                        -0.0263601918, 0.0041587698);
  // The power of two is in [-26, 0], so it needs none of the care that `exponential` takes.
  constexpr double kLog2E = 1.4426950408889634;
  const Floats power = polynomial(
      hn::Min(size, splat(4.0F)), -1.02340987e-3 * kLog2E, -1.12341518 * kLog2E,
      -0.646014345 * kLog2E, -0.094498714 * kLog2E, 0.0167560346 * kLog2E, -1.41022265e-3 * kLog2E);
  const Ints whole = hn::NearestInt(power);
  const Floats rest = polynomial(power - to_floats(whole), 1, 0.69314697, 0.2402212, 0.05550713,
                                 0.00967554, 0.00132765);
  const Floats far =
      hn::NegMulAdd(rest, from_bits(hn::ShiftLeft<23>(whole + splat(127))), splat(1.0F));
  return hn::CopySign(hn::IfThenElse(size > splat(0.75F), far, near), x);
}

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
