#include "onnx/sizes.hpp"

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
  const bool real = type == TENON_TYPE_F32;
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
  const Real span = std::ldexp(Real{1}, ElementType::of(type).bits);
  const Real least = type == TENON_TYPE_U8 ? 0 : -span / 2;
  value = std::trunc(value) + 0;  // with no sign on a zero
  return value >= least && value < least + span ? std::optional(Number{value}) : std::nullopt;
}

}  // namespace

int64_t Number::whole() const {
  return std::isnan(value) ? 0
                           : static_cast<int64_t>(std::clamp<Real>(value, INT64_MIN, INT64_MAX));
}

bool same_shape(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return x == y; });
}

bool is_constant(const Dims& shape) {
  return std::ranges::all_of(shape, [](Dim size) { return size.symbol < 0; });
}

int64_t fixed(Dim size) {
  require(size.symbol < 0, "it needs a size that is the same in each run");
  return size.factor;
}

bool is_float(TenonType type) { return type >= TENON_TYPE_F32 && type <= TENON_TYPE_F8_E5M2; }

bool is_half(TenonType type) { return type == TENON_TYPE_F16 || type == TENON_TYPE_BF16; }

Dim Sizes::noted(Dim size, int64_t most) {
  if (size.symbol >= 0) {
    maxima_[size.symbol] = most / size.factor;
  }
  return size;
}

Dim Sizes::declare(const std::string& name, int64_t maximum) {
  return noted(graph_.symbol(name, 1, maximum), maximum);
}

int64_t Sizes::largest(Dim size) const {
  return count_of(std::array{size.factor, size.symbol < 0 ? 1 : maxima_.at(size.symbol)});
}

// The graph works out both, as the open size of a view that computes nothing.
Dim Sizes::product(std::span<const Dim> sizes) {
  Dim all = 1;
  for (const Dim size : sizes) {
    const int64_t most = count_of(std::array{largest(all), largest(size)});
    all = all.symbol < 0 && size.symbol < 0
              ? Dim(most)
              : noted(reshape(broadcast(graph_.number(0), {all, size}), {-1}).shape()[0], most);
  }
  return all;
}

Dim Sizes::divide(Dim a, Dim b) {
  require(b.factor > 0 && a.factor % b.factor == 0, "a size is no multiple of ", b.factor);
  return a.symbol < 0 && b.symbol < 0
             ? Dim(a.factor / b.factor)
             : noted(reshape(broadcast(graph_.number(0), {a}), {b, -1}).shape()[1],
                     largest(a) / largest(b));
}

std::optional<bool> Sizes::at_most(Number a, Number b) const {
  if (a.symbol == b.symbol) {
    return a.value <= b.value;
  }
  const auto range = [&](Number x) -> std::pair<Real, Real> {
    return std::minmax({x.value, x.value * (x.constant() ? 1 : maxima_.at(x.symbol))});
  };
  return range(a).second <= range(b).first  ? std::optional(true)
         : range(a).first > range(b).second ? std::optional(false)
                                            : std::nullopt;
}

std::optional<Number> Sizes::apply_to_symbols(std::string_view op, Number a, Number b) {
  const std::optional<bool> below = at_most(a, b);
  const std::optional<bool> above = at_most(b, a);
  const auto times = [](Real factor, int64_t symbol) {
    return Number{factor, factor == 0 ? -1 : symbol};
  };
  const auto truth = [](bool holds) { return Number{holds ? 1.0F : 0.0F}; };
  if ((op == "add" || op == "subtract") && (a.symbol == b.symbol || a.value == 0 || b.value == 0)) {
    return times(op == "add" ? a.value + b.value : a.value - b.value, std::max(a.symbol, b.symbol));
  }
  if (op == "multiply") {
    return times(a.value * b.value,
                 product(Dims{TenonDim{1, a.symbol}, TenonDim{1, b.symbol}}).symbol);
  }
  if ((op == "divide" || op == "remainder") && b.value != 0 && std::fmod(a.value, b.value) == 0) {
    const Dim rest = divide(TenonDim{1, a.symbol}, TenonDim{1, b.symbol});
    return times(op == "divide" ? a.value / b.value : 0, rest.symbol);
  }
  if ((op == "minimum" || op == "maximum") && (below == true || above == true)) {
    return (below == true) == (op == "minimum") ? a : b;
  }
  if ((op == "equal" || op == "not_equal") &&
      (a.symbol == b.symbol || below == false || above == false)) {
    return truth((below == true && above == true) == (op == "equal"));
  }
  if (op == "less_equal" && below) {
    return truth(*below);
  }
  return op == "less" && above ? std::optional(truth(!*above)) : std::nullopt;
}

std::optional<Number> Sizes::apply(std::string_view op, std::span<const Number> operands,
                                   TenonType type) {
  const Number a = operands[0];
  const Number b = operands.back();
  if (op == "select") {
    return operands[a.value != 0 ? 1 : 2];
  }
  if (is_float(type) && type != TENON_TYPE_F32) {
    return std::nullopt;
  }
  if (op == "cast") {
    return a.constant()             ? stored_as(type, a.value)
           : type >= TENON_TYPE_I32 ? std::optional(a)
                                    : std::nullopt;
  }
  if (!a.constant() || !b.constant()) {
    return apply_to_symbols(op, a, b);
  }
  const std::optional<Real> result = computed(op, a.value, b.value, type);
  return result ? stored_as(type, *result) : std::nullopt;
}

Number Sizes::decide(std::string_view op, Number a, Number b) {
  const std::optional<Number> result = apply(op, std::array{a, b}, TENON_TYPE_I64);
  if (!result) {
    throw Error(TENON_INVALID_ARGUMENT, "a size cannot be worked out");
  }
  return *result;
}

}  // namespace tenon::models::onnx
