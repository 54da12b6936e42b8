#include "reference/number.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace tenon::reference {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
/// Whole numbers whose magnitudes add up to less are summed without error in any order.
constexpr double kExactSums = 0x1p22;

struct Layout {
  int exponent_bits;
  int mantissa_bits;
  uint32_t largest_code;
  bool has_infinity;
  bool saturates;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  uint32_t sign() const { return 1U << (exponent_bits + mantissa_bits); }
};

Layout layout_of(TenonType type) {
  switch (type) {
    case TENON_TYPE_F16:
      return {5, 10, 0x7bff, true, false};
    case TENON_TYPE_BF16:
      return {8, 7, 0x7f7f, true, false};
    case TENON_TYPE_F8_E4M3:
      return {4, 3, 0x7e, false, true};
    case TENON_TYPE_F8_E5M2:
      return {5, 2, 0x7b, true, true};
    case TENON_TYPE_F4_E2M1:
      return {2, 1, 0x7, false, true};
    default:
      return {8, 23, 0x7f7fffff, true, false};
  }
}

uint32_t encode_power(double magnitude) {
  int exponent = 0;
  const bool exact = std::frexp(std::max(magnitude, 0x1p-127), &exponent) == 0.5;
  return std::min(exponent - (exact ? 1 : 0) + 127, 254);
}

double round_to(TenonType type, double value) {
  return decode_real(type, encode_real(type, value));
}

}  // namespace

Number Number::rounded(double value, double error) {
  if (std::fabs(value) >= 0x1.ffffffp127) {
    return {std::copysign(kInfinity, value)};
  }
  return {value, std::isnan(value) ? 0 : error + std::fabs(value) * kF32Rounding + kLeastF32};
}

bool is_real(TenonType type) {
  return (type >= TENON_TYPE_F32 && type <= TENON_TYPE_F8_E5M2) || type >= TENON_TYPE_F4_E2M1;
}

int bits_of(TenonType type) {
  switch (type) {
    case TENON_TYPE_I64:
      return 64;
    case TENON_TYPE_F32:
    case TENON_TYPE_I32:
      return 32;
    case TENON_TYPE_F16:
    case TENON_TYPE_BF16:
    case TENON_TYPE_I16:
      return 16;
    case TENON_TYPE_I4:
    case TENON_TYPE_F4_E2M1:
      return 4;
    case TENON_TYPE_I2:
      return 2;
    default:
      return 8;
  }
}

double decode_real(TenonType type, uint32_t code) {
  if (type == TENON_TYPE_E8M0) {
    return code == 255 ? kNan : std::ldexp(1.0, static_cast<int>(code) - 127);
  }
  const Layout layout = layout_of(type);
  const double sign = (code & layout.sign()) != 0 ? -1 : 1;
  const uint32_t magnitude = code & (layout.sign() - 1);
  if (magnitude > layout.largest_code) {
    return layout.has_infinity && magnitude == layout.largest_code + 1 ? sign * kInfinity : kNan;
  }
  const uint32_t one = 1U << layout.mantissa_bits;
  const auto exponent = static_cast<int>(magnitude / one);
  const double significand = magnitude % one + (exponent > 0 ? one : 0);
  return sign *
         std::ldexp(significand, std::max(exponent, 1) - layout.bias() - layout.mantissa_bits);
}

uint32_t encode_real(TenonType type, double value) {
  if (type == TENON_TYPE_E8M0) {
    return std::isnan(value) ? 255 : encode_power(std::fabs(value));
  }
  const Layout layout = layout_of(type);
  if (std::isnan(value)) {
    return layout.sign() - 1;
  }
  const double magnitude = std::min(std::fabs(value), 0x1p200);
  const int exponent = std::max(magnitude == 0 ? -1000 : std::ilogb(magnitude), 1 - layout.bias());
  const double steps = std::nearbyint(std::ldexp(magnitude, layout.mantissa_bits - exponent));
  const double code = steps + std::ldexp(exponent + layout.bias() - 1, layout.mantissa_bits);
  const double limit = layout.largest_code + (layout.saturates ? 0 : 1);
  return static_cast<uint32_t>(std::min(code, limit)) | (std::signbit(value) ? layout.sign() : 0);
}

double largest_real(TenonType type) { return decode_real(type, layout_of(type).largest_code); }

Number narrow(TenonType type, const Number& value) {
  if (!is_real(type)) {
    uint8_t stored[8] = {};
    store(type, stored, value);
    return load(type, stored);
  }
  const double middle = round_to(type, value.value);
  if (!std::isfinite(middle)) {
    return {middle};
  }
  return {middle, std::max(round_to(type, value.value + value.error) - middle,
                           middle - round_to(type, value.value - value.error))};
}

Number load(TenonType type, const uint8_t* place) {
  const int bits = bits_of(type);
  uint64_t raw = 0;
  std::memcpy(&raw, place, bits / 8);
  if (is_real(type)) {
    return {decode_real(type, static_cast<uint32_t>(raw))};
  }
  if (type == TENON_TYPE_BOOL || type == TENON_TYPE_U8) {
    return Number::whole(static_cast<int64_t>(type == TENON_TYPE_BOOL && raw != 0 ? 1 : raw));
  }
  return Number::whole(static_cast<int64_t>(raw << (64 - bits)) >> (64 - bits));
}

void store(TenonType type, uint8_t* place, const Number& value) {
  const int64_t raw = is_real(type) ? encode_real(type, value.value) : value.integer;
  std::memcpy(place, &raw, bits_of(type) / 8);
}

bool acceptable(TenonType type, const Number& expected, const Number& got) {
  if (!is_real(type)) {
    return narrow(type, expected).integer == got.integer;
  }
  if (std::isnan(expected.value)) {
    return std::isnan(got.value);
  }
  const double error = std::isfinite(expected.value) ? expected.error : 0;
  return got.value >= round_to(type, expected.value - error) &&
         got.value <= round_to(type, expected.value + error);
}

void Sum::add(double term, double error, double rounding) {
  count_ += 1;
  value_ += term;
  magnitude_ += std::fabs(term);
  squares_ += term * term;
  largest_prefix_ = std::max(largest_prefix_, std::fabs(value_));
  whole_terms_ = whole_terms_ && std::fabs(term) < kExactSums &&
                 term == static_cast<double>(static_cast<int32_t>(term));
  error_ += error;
  rounding_ += rounding;
  rounding_squares_ += rounding * rounding;
}

Number Sum::result() const {
  // Independent roundings grow with the root of their number. Each is counted at its worst, so four
  // times that root is about seven standard deviations. Matrix units truncate: twice the rounding.
  const double steps = correlated_ ? count_ : std::min(count_, 4 * std::sqrt(count_));
  // Each rounding is relative to a partial sum. Where the signs are random, no order that is blind
  // to them takes one past a stretch of the given order by more than six standard deviations.
  const double likely = 2 * largest_prefix_ + 6 * std::sqrt(squares_);
  const double partial = correlated_ ? magnitude_ : std::min(magnitude_, likely);
  const bool exact = whole_terms_ && magnitude_ < kExactSums && error_ + rounding_ == 0;
  const double accumulation = exact ? 0 : (steps + 4) * (2 * kF32Rounding * partial + kLeastF32);
  const double rounding =
      correlated_ ? rounding_ : std::min(rounding_, 4 * std::sqrt(rounding_squares_));
  return count_ == 0 ? Number{} : Number::rounded(value_, error_ + accumulation + rounding);
}

}  // namespace tenon::reference
