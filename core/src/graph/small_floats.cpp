#include "graph/small_floats.hpp"

#include <cmath>

namespace tenon::core {
namespace {

using sdk::Term;

constexpr int kF32Mantissa = 23;
constexpr int kF32Bias = 127;
constexpr int kInfinityBits = 0x7f800000;
/// 2^-127, the least E8M0, is subnormal as an F32.
constexpr int kLeastE8m0Bits = 0x00400000;

struct Layout {
  int exponent;
  int mantissa;

  static Layout of(TenonType type) {
    return type == TENON_TYPE_F16       ? Layout{5, 10}
           : type == TENON_TYPE_F8_E5M2 ? Layout{5, 2}
           : type == TENON_TYPE_F8_E4M3 ? Layout{4, 3}
                                        : Layout{2, 1};
  }
  int bias() const { return (1 << (exponent - 1)) - 1; }
  int sign_bit() const { return exponent + mantissa; }
  /// The distance between subnormals.
  double step() const { return std::ldexp(1.0, 1 - bias() - mantissa); }
};

Term as_real(Term bits) { return bitcast(bits, TENON_TYPE_F32); }
Term as_bits(Term real) { return bitcast(real, TENON_TYPE_I32); }

}  // namespace

Term value_of_bits(Term bits, TenonType type) {
  if (type == TENON_TYPE_E8M0) {
    const Term power = as_real(maximum(bits << kF32Mantissa, kLeastE8m0Bits));
    return select(equal(bits, 255), power.constant(NAN), power);
  }
  const Layout layout = Layout::of(type);
  const int ones = (1 << layout.sign_bit()) - 1;
  const Term magnitude = bits & ones;
  const Term moved = magnitude << (kF32Mantissa - layout.mantissa);
  const Term special = type == TENON_TYPE_F8_E4M3
                           ? equal(magnitude, ones)
                           : equal(magnitude >> layout.mantissa, ones >> layout.mantissa);
  const Term finite = select(magnitude < (1 << layout.mantissa),
                             as_bits(cast(magnitude, TENON_TYPE_F32) * layout.step()),
                             moved + ((kF32Bias - layout.bias()) << kF32Mantissa));
  return as_real(select(special, moved | kInfinityBits, finite) | (bits >> layout.sign_bit())
                                                                      << 31);
}

Term bits_of_value(Term value, TenonType type) {
  const Term magnitude = as_bits(value) & INT32_MAX;
  if (type == TENON_TYPE_E8M0) {
    const Term rounded_up = minimum((magnitude + ((1 << kF32Mantissa) - 1)) >> kF32Mantissa, 254);
    return select(magnitude <= kLeastE8m0Bits, magnitude.constant(0), rounded_up);
  }
  const Layout layout = Layout::of(type);
  const int dropped = kF32Mantissa - layout.mantissa;
  const int rebias = kF32Bias - layout.bias();
  const Term rounded = magnitude + ((1 << (dropped - 1)) - 1) + (magnitude >> dropped & 1);
  const Term subnormal = apply(TENON_IR_ROUND, as_real(magnitude) * (1 / layout.step()));
  return select(magnitude < ((rebias + 1) << kF32Mantissa), cast(subnormal, TENON_TYPE_I32),
                (rounded >> dropped) - (rebias << layout.mantissa)) |
         (as_bits(value) >> 31 & 1 << layout.sign_bit());
}

}  // namespace tenon::core
