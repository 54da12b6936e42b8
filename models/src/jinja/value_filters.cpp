// The filters for numbers, and for values of any kind.
#include <cmath>

#include "jinja/access.hpp"
#include "jinja/builtins.hpp"
#include "jinja/numbers.hpp"
#include "jinja/operators.hpp"

namespace tenon::models::jinja {
namespace {

Value default_filter(const Value& subject, Arguments& arguments) {
  const auto [otherwise, if_false] = arguments.bind({{"default_value", ""}, {"boolean", false}});
  return subject.is(Kind::Undefined) || (if_false.holds() && !subject.holds()) ? otherwise
                                                                               : subject;
}

Value attr_filter(const Value& subject, Arguments& arguments) {
  const Value name = arguments.only("name").text();
  return python_attribute(subject, name).value_or(Value::undefined_member(subject, name));
}

Value abs_filter(const Value& subject) {
  return std::signbit(subject.real()) ? negated(subject) : operate(Operator::Add, subject, 0);
}

/// Python's float(), or nothing where that raises.
std::optional<Value> as_float(const Value& subject) {
  if (subject.defined().is_number()) {
    return Value(subject.real()).with_origin(subject.origin());
  }
  if (const auto real = subject.is(Kind::String) ? parse_float(subject.view()) : std::nullopt) {
    return Value(*real).with_origin(subject.text().least_trusted());
  }
  return std::nullopt;
}

Value float_filter(const Value& subject, Arguments& arguments) {
  const auto [otherwise] = arguments.bind({{"default", 0.0}});
  return as_float(subject).value_or(otherwise);
}

Value int_filter(const Value& subject, Arguments& arguments) {
  const auto [otherwise, base] = arguments.bind({{"default", 0}, {"base", 10}});
  if (subject.is_whole()) {
    return truncated(subject);
  }
  if (subject.is(Kind::String)) {
    if (const std::optional<int64_t> whole = parse_integer(subject.view(), base.integer())) {
      return Value(*whole).with_origin(subject.text().least_trusted());
    }
  }
  const std::optional<Value> real = as_float(subject);
  return real && std::isfinite(real->real()) ? truncated(*real) : otherwise;
}

Value round_filter(const Value& subject, Arguments& arguments) {
  const auto [places, method] = arguments.bind({{"precision", 0}, {"method", "common"}});
  if (method.view() == "common") {
    return rounded(subject, places.integer());
  }
  if (method.view() != "ceil" && method.view() != "floor") {
    fail("round's method must be common, ceil or floor");
  }
  const double scale = std::pow(10.0, places.real());
  const double scaled = subject.real() * scale;
  const Value whole = truncated(method.view() == "ceil" ? std::ceil(scaled) : std::floor(scaled));
  return operate(Operator::Divide, whole.with_origin(subject.origin()), scale);
}

}  // namespace

Builtins value_filters() {
  static constexpr NamedBuiltin kTable[] = {{"abs", without_arguments<abs_filter>},
                                            {"attr", attr_filter},
                                            {"count", without_arguments<length_of>},
                                            {"d", default_filter},
                                            {"default", default_filter},
                                            {"float", float_filter},
                                            {"int", int_filter},
                                            {"length", without_arguments<length_of>},
                                            {"round", round_filter}};
  return kTable;
}

}  // namespace tenon::models::jinja
