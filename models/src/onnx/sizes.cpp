#include "onnx/sizes.hpp"

#include <algorithm>

#include "error.hpp"
#include "onnx/stored.hpp"

namespace tenon::models::onnx {

bool same_shape(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return x == y; });
}

bool is_constant(const Dims& shape) {
  return std::ranges::all_of(shape, [](Dim size) { return size.symbol < 0; });
}

int64_t fixed(Dim size) {
  if (size.symbol >= 0) {
    throw NeedsFixedSizes{};
  }
  return size.factor;
}

int64_t Guards::compute(Op op, int64_t a, int64_t b) {
  return op == Op::Add ? a + b : op == Op::Multiply ? a * b : a / b;
}

bool Guards::hold(SymbolValues& values) const {
  for (const auto& [result, op, a, b] : steps_) {
    values[result.symbol] = compute(op, value_at(a, values), value_at(b, values)) / result.factor;
    if (values[result.symbol] < 1) {
      return false;
    }
  }
  return std::ranges::all_of(relations_, [&](const auto& each) {
    const auto& [relation, first, second] = each;
    const int64_t a = value_at(TenonDim{first.first, first.second}, values);
    const int64_t b = value_at(TenonDim{second.first, second.second}, values);
    return relation == Relation::AtMost ? a <= b : (a == b) == (relation == Relation::Equal);
  });
}

Dim Sizes::declare(const std::string& name, int64_t value, int64_t maximum) {
  const Dim size = graph_.symbol(name, 1, maximum);
  values_.resize(size.symbol + 1);
  values_[size.symbol] = value;
  return size;
}

int64_t Sizes::value(Dim size) const {
  if (size.symbol >= std::ssize(values_) || (size.symbol >= 0 && values_[size.symbol] == 0)) {
    throw NeedsFixedSizes{};
  }
  return value_at(size, values_);
}

void Sizes::guard(Guards::Relation relation, Dim a, Dim b) {
  if (a.symbol != b.symbol) {
    guards_.relations_.emplace(relation, Guards::Side{a.factor, a.symbol},
                               Guards::Side{b.factor, b.symbol});
  }
}

Dim Sizes::derive(Guards::Op op, Dim a, Dim b) {
  constexpr std::array kNames{"add", "multiply", "divide"};
  const Dim result = graph_.size(kNames.at(static_cast<size_t>(op)), a, b);
  values_.resize(std::max(std::ssize(values_), result.symbol + 1));
  if (result.symbol >= 0 && values_[result.symbol] == 0) {
    values_[result.symbol] = Guards::compute(op, value(a), value(b)) / result.factor;
    guards_.steps_.push_back({result, op, a, b});
  }
  return result;
}

Dim Sizes::add(Dim a, Dim b) {
  int64_t total = 0;
  require(!__builtin_add_overflow(value(a), value(b), &total), "a size is too large");
  if (a.symbol < 0 && b.symbol < 0) {
    return total;
  }
  if (total == 0) {
    guard(Guards::Relation::Equal, a, negated(b));
    return 0;
  }
  return total > 0 ? derive(Guards::Op::Add, a, b)
                   : negated(derive(Guards::Op::Add, negated(a), negated(b)));
}

Dim Sizes::multiply(Dim a, Dim b) {
  if (a.symbol >= 0 || b.symbol >= 0) {
    return derive(Guards::Op::Multiply, a, b);
  }
  int64_t result = 0;
  require(!__builtin_mul_overflow(a.factor, b.factor, &result), "a size is too large");
  return result;
}

Dim Sizes::product(std::span<const Dim> sizes) {
  Dim all = 1;
  for (const Dim size : sizes) {
    count_of(std::array{value(all), value(size)});
    all = multiply(all, size);
  }
  return all;
}

Dim Sizes::quotient(Dim a, Dim b) {
  require(b != 0, "a size is divided by 0");
  if (a.symbol < 0) {
    return a.factor / settle(b);
  }
  if (a.factor < 0 || b.factor < 0) {
    return negated(a.factor < 0 ? quotient(negated(a), b) : quotient(a, negated(b)));
  }
  if (value(a) < value(b)) {
    at_most(b, a);
    return 0;
  }
  try {
    return derive(Guards::Op::Divide, a, b);
  } catch (const Error&) {  // `b` is symbolic, and no factor of `a`
    return derive(Guards::Op::Divide, a, settle(b));
  }
}

Dim Sizes::divide(Dim a, Dim b) {
  require(b.factor > 0 && value(a) % value(b) == 0, "a size is no multiple of ", value(b));
  const Dim result = quotient(a, b);
  equal(multiply(result, b), a);
  return result;
}

bool Sizes::equal(Dim a, Dim b) {
  const bool holds = value(a) == value(b);
  if ((a.factor > 0) == (b.factor > 0)) {
    guard(holds ? Guards::Relation::Equal : Guards::Relation::Unequal, a, b);
  }
  return holds;
}

bool Sizes::at_most(Dim a, Dim b) {
  const bool holds = value(a) <= value(b);
  if ((a.factor > 0) == (b.factor > 0)) {
    guard(Guards::Relation::AtMost, holds ? a : b, holds ? b : a);
    if (!holds) {
      guard(Guards::Relation::Unequal, a, b);
    }
  }
  return holds;
}

int64_t Sizes::settle(Dim size) {
  guard(Guards::Relation::Equal, size, value(size));
  return value(size);
}

Dims Sizes::broadcast(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) {
    return broadcast(b, a);
  }
  Dims shape = a;
  auto size = shape.end() - std::ssize(b);
  for (const Dim other : b) {
    const bool same = *size != 1 && other != 1 && value(*size) == value(other);
    const bool stays = same ? equal(*size, other) && (other.symbol >= 0 || size->symbol < 0)
                            : other == 1 || (*size != 1 && value(other) == 1 && equal(other, 1));
    require(same || stays || equal(*size, 1), "the shapes do not broadcast");
    *size = stays ? *size : other;
    ++size;
  }
  return shape;
}

}  // namespace tenon::models::onnx
