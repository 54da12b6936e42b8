#include "jinja/operators.hpp"

#include <cmath>

#include "jinja/comparing.hpp"
#include "jinja/formatting.hpp"
#include "jinja/printing.hpp"
#include "jinja/strings.hpp"

namespace tenon::models::jinja {
namespace {

void require_fit(bool overflows) {
  if (overflows) {
    fail("an integer is past 64 bits");
  }
}

int64_t whole_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    require_fit(exponent % 2 == 1 && __builtin_mul_overflow(result, base, &result));
    require_fit(exponent > 1 && __builtin_mul_overflow(base, base, &base));
  }
  return result;
}

/// A quotient is rounded down, and so a remainder has the divisor's sign.
int64_t whole_result(Operator operation, int64_t left, int64_t right) {
  int64_t result = 0;
  if (operation == Operator::Add) {
    require_fit(__builtin_add_overflow(left, right, &result));
  } else if (operation == Operator::Subtract) {
    require_fit(__builtin_sub_overflow(left, right, &result));
  } else if (operation == Operator::Multiply) {
    require_fit(__builtin_mul_overflow(left, right, &result));
  } else if (operation == Operator::Power) {
    result = whole_power(left, right);
  } else {
    require_fit(left == INT64_MIN && right == -1);
    const int64_t borrow = left % right != 0 && (left < 0) != (right < 0) ? 1 : 0;
    result =
        operation == Operator::Remainder ? left % right + borrow * right : left / right - borrow;
  }
  return result;
}

double real_remainder(double left, double right) {
  const double rest = std::fmod(left, right);
  return rest == 0 ? std::copysign(0.0, right) : (rest < 0) != (right < 0) ? rest + right : rest;
}

double real_result(Operator operation, double left, double right) {
  switch (operation) {
    case Operator::Add:
      return left + right;
    case Operator::Subtract:
      return left - right;
    case Operator::Multiply:
      return left * right;
    case Operator::Divide:
      return left / right;
    case Operator::Remainder:
      return real_remainder(left, right);
    case Operator::FloorDivide:
      return std::copysign(std::round((left - real_remainder(left, right)) / right), left / right);
    default:
      if (std::isfinite(left) && std::isfinite(right) && !std::isfinite(std::pow(left, right))) {
        fail("the power is no finite real number");
      }
      return std::pow(left, right);
  }
}

Value number_result(Operator operation, const Value& left, const Value& right) {
  if (operation >= Operator::Divide && operation <= Operator::Remainder && right.real() == 0) {
    fail("division by zero");
  }
  const bool whole = left.is_whole() && right.is_whole() && operation != Operator::Divide &&
                     !(operation == Operator::Power && right.integer() < 0);
  const Value result = whole ? Value(whole_result(operation, left.integer(), right.integer()))
                             : Value(real_result(operation, left.real(), right.real()));
  return result.with_origin(std::max(left.origin(), right.origin()));
}

Text concatenated(const Text& left, const Text& right) {
  Text both;
  both.reserve(left.size() + right.size());
  both.append(left).append(right);
  return both;
}

bool can_repeat(const Value& value) {
  return value.is(Kind::String) || value.is(Kind::List) || value.is(Kind::Tuple);
}

Value sum_of_sequences(const Value& left, const Value& right) {
  if (left.is_markup() || right.is_markup()) {
    return Value(concatenated(as_markup(left).text(), as_markup(right).text())).marked();
  }
  if (left.is(Kind::String)) {
    return concatenated(left.text(), right.text());
  }
  List both;
  both.reserve(left.elements().size() + right.elements().size());
  both.insert(both.end(), left.elements().begin(), left.elements().end());
  both.insert(both.end(), right.elements().begin(), right.elements().end());
  return {std::move(both), left.kind()};
}

Value repetition(const Value& sequence, int64_t times) {
  if (sequence.is(Kind::String)) {
    return Value(repeated(sequence.text(), times)).marked(sequence.is_markup());
  }
  const List& once = sequence.elements();
  List all;
  for (int64_t i = 0; i < times && !once.empty(); ++i) {
    all.insert(all.end(), once.begin(), once.end());
  }
  return {std::move(all), sequence.kind()};
}

Value arithmetic_result(Operator operation, const Value& left, const Value& right) {
  if (operation == Operator::Remainder && left.is(Kind::String)) {
    return percent_formatted(left.text(), right);
  }
  if (left.defined().is_number() && right.is_number()) {
    return number_result(operation, left, right);
  }
  if (operation == Operator::Add && left.kind() == right.kind() && can_repeat(left)) {
    return sum_of_sequences(left, right);
  }
  if (operation == Operator::Multiply && can_repeat(left) && right.is_whole()) {
    return repetition(left, right.integer());
  }
  if (operation == Operator::Multiply && left.is_whole() && can_repeat(right)) {
    return repetition(right, left.integer());
  }
  fail("'", symbol_of(operation), "' cannot take ", left.description(), " and ",
       right.defined().description());
}

}  // namespace

std::string_view symbol_of(Operator operation) {
  constexpr std::string_view kSymbols[] = {"+",  "-",  "*", "/",  "//", "%",  "**", "~",
                                           "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};
  return kSymbols[static_cast<size_t>(operation)];
}

Value operate(Operator operation, const Value& left, const Value& right) {
  switch (operation) {
    case Operator::Concatenate:
      return concatenated(as_string(left).text(), as_string(right).text());
    case Operator::Equal:
      return equal(left, right);
    case Operator::NotEqual:
      return !equal(left, right);
    case Operator::Less:
      return std::is_lt(order(left, right));
    case Operator::LessOrEqual:
      return std::is_lteq(order(left, right));
    case Operator::Greater:
      return std::is_gt(order(left, right));
    case Operator::GreaterOrEqual:
      return std::is_gteq(order(left, right));
    case Operator::In:
      return contains(right, left);
    case Operator::NotIn:
      return !contains(right, left);
    default:
      return arithmetic_result(operation, left, right);
  }
}

Value negated(const Value& number) {
  const Value result = number.is_whole() ? operate(Operator::Subtract, 0, number) : -number.real();
  return result.with_origin(number.origin());
}

}  // namespace tenon::models::jinja
