#include "onnx/numbers.hpp"

#include <algorithm>
#include <cmath>

#include "error.hpp"
#include "onnx/stored.hpp"

namespace tenon::models::onnx {
namespace {

using Real = long double;

Real bitwise(std::string_view op, Number a, Number b) {
  return op == "and"  ? a.whole() & b.whole()
         : op == "or" ? a.whole() | b.whole()
                      : a.whole() ^ b.whole();
}

std::optional<Real> computed(std::string_view op, Real a, Real b, TenonType type) {
  const bool real = is_float(type);
  if (!real && b == 0 && (op == "divide" || op == "remainder")) {
    return 0;
  }
  const std::pair<std::string_view, Real> results[]{
      {"negate", -a},
      {"abs", std::abs(a)},
      {"floor", std::floor(a)},
      {"ceil", std::ceil(a)},
      {"sqrt", real ? std::sqrt(a) : 0},
      {"round", std::nearbyint(a)},
      {"pow", real && op == "pow" ? std::pow(a, b) : 0},
      {"not", type == TENON_TYPE_BOOL ? 1 - a : -1 - a},
      {"add", a + b},
      {"subtract", a - b},
      {"multiply", a * b},
      {"divide", real ? a / b : std::trunc(a / b)},
      {"remainder", std::fmod(a, b)},
      {"minimum", std::isnan(a) || a < b ? a : b},
      {"maximum", std::isnan(a) || a > b ? a : b},
      {"equal", a == b},
      {"not_equal", a != b},
      {"less", a < b},
      {"less_equal", a <= b}};
  for (const auto& [name, result] : results) {
    if (name == op) {
      return result;
    }
  }
  return op == "and" || op == "or" || op == "xor" ? std::optional(bitwise(op, {a}, {b}))
                                                  : std::nullopt;
}

/// Nothing for an integer that would wrap.
std::optional<Number> stored_as(TenonType type, Real value) {
  if (type == TENON_TYPE_F32 || type == TENON_TYPE_BOOL) {
    return Number{type == TENON_TYPE_F32 ? static_cast<float>(value) : value != 0 ? 1.0F : 0.0F};
  }
  if (type == TENON_TYPE_F64) {
    return Number{static_cast<double>(value)};
  }
  const auto [least, most] = range_of(type);
  value = std::trunc(value) + 0;  // with no sign on a zero
  return value >= least && value <= most ? std::optional(Number{value}) : std::nullopt;
}

std::optional<Dim> computed_size(Sizes& sizes, std::string_view op, Dim a, Dim b) {
  if (op == "minimum" || op == "maximum") {
    return op == "minimum" ? sizes.minimum(a, b) : sizes.maximum(a, b);
  }
  if (op == "equal" || op == "not_equal") {
    return sizes.equal(a, b) == (op == "equal") ? 1 : 0;
  }
  if (op == "less" || op == "less_equal") {
    return (op == "less" ? !sizes.at_most(b, a) : sizes.at_most(a, b)) ? 1 : 0;
  }
  if (op == "negate" || op == "abs") {
    return op == "negate" || a.factor < 0 ? Sizes::negated(a) : a;
  }
  // Larger factors may wrap, as the device's integers then do.
  constexpr int64_t kLargestFactor = int64_t{1} << 24;
  if (std::min(a.factor, b.factor) < -kLargestFactor ||
      std::max(a.factor, b.factor) > kLargestFactor) {
    return std::nullopt;
  }
  if (op == "add" || op == "subtract" || op == "multiply") {
    return op == "add"        ? sizes.add(a, b)
           : op == "subtract" ? sizes.subtract(a, b)
                              : sizes.multiply(a, b);
  }
  if ((op == "divide" || op == "remainder") && b != 0) {
    const Dim times = sizes.quotient(a, b);
    return op == "divide" ? times : sizes.settle(sizes.subtract(a, sizes.multiply(times, b)));
  }
  return std::nullopt;
}

}  // namespace

int64_t Number::whole() const {
  return std::isnan(value) ? 0
                           : static_cast<int64_t>(std::clamp<Real>(value, INT64_MIN, INT64_MAX));
}

bool is_float(TenonType type) {
  return (type >= TENON_TYPE_F32 && type <= TENON_TYPE_F8_E5M2) || type == TENON_TYPE_F64;
}

bool is_half(TenonType type) { return type == TENON_TYPE_F16 || type == TENON_TYPE_BF16; }

bool is_wide_unsigned(TenonType type) { return type >= TENON_TYPE_U16 && type <= TENON_TYPE_U64; }

bool is_index(TenonType type) { return type == TENON_TYPE_I32 || type == TENON_TYPE_I64; }

std::pair<long double, long double> range_of(TenonType type) {
  if (is_float(type)) {
    return {-INFINITY, INFINITY};
  }
  const Real span = type == TENON_TYPE_BOOL ? 2 : std::ldexp(1.0L, ElementType::of(type).bits);
  const bool has_sign = type != TENON_TYPE_BOOL && type != TENON_TYPE_U8 && !is_wide_unsigned(type);
  const Real least = has_sign ? -span / 2 : 0;
  return {least, least + span - 1};
}

std::optional<Number> compute(Sizes& sizes, std::string_view op, std::span<const Number> operands,
                              TenonType type) {
  const Number a = operands[0];
  const Number b = operands.back();
  if (op == "select") {
    return operands[a.value != 0 ? 1 : 2];
  }
  if (is_float(type) && type != TENON_TYPE_F32 && type != TENON_TYPE_F64) {
    return std::nullopt;
  }
  if (op == "cast") {
    return a.constant() || type == TENON_TYPE_BOOL ? stored_as(type, a.value)
           : is_index(type)                        ? std::optional(a)
                                                   : std::nullopt;
  }
  if (!a.constant() || !b.constant()) {
    const std::optional<Dim> size = computed_size(sizes, op, a.size(), b.size());
    return size ? std::optional(Number::of(*size)) : std::nullopt;
  }
  const std::optional<Real> result = computed(op, a.value, b.value, type);
  return result ? stored_as(type, *result) : std::nullopt;
}

}  // namespace tenon::models::onnx
