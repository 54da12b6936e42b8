#include "instructions/float_formats.hpp"

#include <algorithm>
#include <cfenv>
#include <cmath>

namespace tenon::emulator {
namespace {

struct Format {
  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  uint64_t sign() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  uint64_t nan() const { return sign() - 1; }
  uint64_t largest() const { return nan() - (has_infinity ? uint64_t{1} << fraction_bits : 1); }

  int exponent_bits;
  int fraction_bits;
  bool has_infinity = true;
};

Format format_of(Type::Kind kind) {
  switch (kind) {
    case Type::kF64:
      return {11, 52};
    case Type::kF32:
      return {8, 23};
    case Type::kTf32:
      return {8, 10};
    case Type::kF16:
      return {5, 10};
    case Type::kBf16:
      return {8, 7};
    case Type::kE4m3:
      return {4, 3, false};
    default:
      return {5, 2};
  }
}

std::vector<float> tabulate(Type::Kind kind) {
  const Format format = format_of(kind);
  std::vector<float> values(2 * format.sign());
  for (uint64_t code = 0; code < format.sign(); ++code) {
    const int exponent = std::max(static_cast<int>(code >> format.fraction_bits), 1);
    const uint64_t significand =
        code - (static_cast<uint64_t>(exponent - 1) << format.fraction_bits);
    float value = std::ldexp(static_cast<float>(significand),
                             exponent - format.bias() - format.fraction_bits);
    if (code > format.largest()) {
      value = format.has_infinity && code == format.largest() + 1 ? INFINITY : NAN;
    }
    values[code] = value;
    values[code | format.sign()] = -value;
  }
  return values;
}

// Made when the library loads, under the host's default rounding.
const std::array kValues{tabulate(Type::kF16), tabulate(Type::kBf16), tabulate(Type::kE4m3),
                         tabulate(Type::kE5m2)};

/// What to add to a magnitude before its low `dropped` bits are cut off.
uint64_t rounding_increment(uint64_t magnitude, int dropped, Rounding rounding, bool negative) {
  const uint64_t half = uint64_t{1} << (dropped - 1);
  if (rounding == Rounding::kNearestEven) {
    return half - 1 + (magnitude >> dropped & 1);
  }
  if (rounding == Rounding::kNearestAway) {
    return half;
  }
  return rounding == (negative ? Rounding::kDown : Rounding::kUp) ? 2 * half - 1 : 0;
}

uint64_t encode(double value, Format format, Rounding rounding, bool finite) {
  constexpr int kFractionBits = 52;
  constexpr int kBias = 1023;
  constexpr uint64_t kLeadingOne = uint64_t{1} << kFractionBits;
  if (std::isnan(value)) {
    return format.nan();
  }
  const bool negative = std::signbit(value);
  const auto bits = std::bit_cast<uint64_t>(std::abs(value));
  const int exponent = static_cast<int>(bits >> kFractionBits) - kBias + format.bias();
  const uint64_t significand = bits % kLeadingOne | (bits >= kLeadingOne ? kLeadingOne : 0);
  const int dropped =
      std::min(kFractionBits - format.fraction_bits + std::max(1 - exponent, 0), 60);
  const uint64_t increment = rounding_increment(significand, dropped, rounding, negative);
  // The significand's leading one, and any carry out of it, add to the exponent.
  uint64_t code = (static_cast<uint64_t>(std::max(exponent - 1, 0)) << format.fraction_bits) +
                  ((significand + increment) >> dropped);
  if (code > format.largest()) {
    const bool stays_finite = finite || (increment == 0 && !std::isinf(value));
    code = format.largest() + (stays_finite ? 0 : 1);
  }
  return negative ? code | format.sign() : code;
}

}  // namespace

const float* values_of(Type::Kind kind) { return kValues[kind - Type::kF16].data(); }

uint64_t narrow(double value, Type type, Rounding rounding, bool finite) {
  constexpr int kUnusedInTf32 = 13;
  if (type.kind == Type::kF64) {
    return std::bit_cast<uint64_t>(value);
  }
  const uint64_t code = encode(value, format_of(type.kind), rounding, finite);
  return type.kind == Type::kTf32 ? code << kUnusedInTf32 : code;
}

double flush(double value, Type type) {
  const double least_normal = std::ldexp(1.0, 1 - format_of(type.kind).bias());
  return std::abs(value) < least_normal ? std::copysign(0.0, value) : value;
}

HostRounding::HostRounding(Rounding rounding) : changed_(rounding != Rounding::kNearestEven) {
  constexpr std::array kModes{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};
  if (changed_) {
    std::fesetround(kModes.at(static_cast<size_t>(rounding)));
  }
}

HostRounding::~HostRounding() {
  if (changed_) {
    std::fesetround(FE_TONEAREST);
  }
}

}  // namespace tenon::emulator
