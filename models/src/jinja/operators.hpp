// Python's operators.
#pragma once

#include "jinja/value.hpp"

namespace tenon::models::jinja {

enum class Operator : uint8_t {
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Remainder,
  Power,
  Concatenate,
  Equal,
  NotEqual,
  Less,
  LessOrEqual,
  Greater,
  GreaterOrEqual,
  In,
  NotIn
};

/// As a template writes it.
std::string_view symbol_of(Operator operation);
/// Integers have 64 bits, and a result that does not fit fails.
Value operate(Operator operation, const Value& left, const Value& right);
Value negated(const Value& number);

}  // namespace tenon::models::jinja
