// The tests that follow `is`.
#include "jinja/access.hpp"
#include "jinja/builtins.hpp"
#include "jinja/comparing.hpp"
#include "jinja/operators.hpp"
#include "jinja/printing.hpp"
#include "jinja/strings.hpp"

namespace tenon::models::jinja {
namespace {

template <Kind... kKinds>
Value kind_test(const Value& subject, Arguments& arguments) {
  arguments.require_none();
  return (subject.is(kKinds) || ...);
}

template <Operator kOperation>
Value operator_test(const Value& subject, Arguments& arguments) {
  return operate(kOperation, subject, arguments.only("other"));
}

bool leaves(const Value& subject, const Value& divisor, int rest) {
  return equal(operate(Operator::Remainder, subject, divisor), rest);
}

Value divisibleby_test(const Value& subject, Arguments& arguments) {
  return leaves(subject, arguments.only("num"), 0);
}

/// Python has one object for each of none, true, false and the small integers.
Value sameas_test(const Value& subject, Arguments& arguments) {
  const Value other = arguments.only("other");
  if (subject.kind() != other.kind() || subject.is(Kind::Undefined)) {
    return false;
  }
  return subject.is(Kind::None) || subject.is_whole() ? equal(subject, other)
                                                      : subject.is_same_object(other);
}

bool defined_test(const Value& subject) { return !subject.is(Kind::Undefined); }
bool true_test(const Value& subject) { return subject.is(Kind::Boolean) && subject.holds(); }
bool false_test(const Value& subject) { return subject.is(Kind::Boolean) && !subject.holds(); }
bool even_test(const Value& subject) { return leaves(subject, 2, 0); }
bool odd_test(const Value& subject) { return leaves(subject, 2, 1); }
bool lower_test(const Value& subject) { return all_cased(as_string(subject).text(), is_lower); }
bool upper_test(const Value& subject) { return all_cased(as_string(subject).text(), is_upper); }
bool escaped_test(const Value& subject) { return subject.is_markup(); }

template <Builtin (*kFind)(std::string_view)>
bool known_name_test(const Value& subject) {
  return subject.is(Kind::String) && kFind(subject.view()) != nullptr;
}

}  // namespace

Builtins builtin_tests() {
  static constexpr NamedBuiltin kTable[] = {
      {"!=", operator_test<Operator::NotEqual>},
      {"<", operator_test<Operator::Less>},
      {"<=", operator_test<Operator::LessOrEqual>},
      {"==", operator_test<Operator::Equal>},
      {">", operator_test<Operator::Greater>},
      {">=", operator_test<Operator::GreaterOrEqual>},
      {"boolean", kind_test<Kind::Boolean>},
      {"callable", kind_test<Kind::Function, Kind::Loop, Kind::Undefined>},
      {"defined", without_arguments<defined_test>},
      {"divisibleby", divisibleby_test},
      {"eq", operator_test<Operator::Equal>},
      {"equalto", operator_test<Operator::Equal>},
      {"escaped", without_arguments<escaped_test>},
      {"even", without_arguments<even_test>},
      {"false", without_arguments<false_test>},
      {"filter", without_arguments<known_name_test<find_filter>>},
      {"float", kind_test<Kind::Float>},
      {"ge", operator_test<Operator::GreaterOrEqual>},
      {"greaterthan", operator_test<Operator::Greater>},
      {"gt", operator_test<Operator::Greater>},
      {"in", operator_test<Operator::In>},
      {"integer", kind_test<Kind::Integer>},
      {"iterable", without_arguments<is_iterable>},
      {"le", operator_test<Operator::LessOrEqual>},
      {"lessthan", operator_test<Operator::Less>},
      {"lower", without_arguments<lower_test>},
      {"lt", operator_test<Operator::Less>},
      {"mapping", kind_test<Kind::Dict>},
      {"ne", operator_test<Operator::NotEqual>},
      {"none", kind_test<Kind::None>},
      {"number", kind_test<Kind::Boolean, Kind::Integer, Kind::Float>},
      {"odd", without_arguments<odd_test>},
      {"sameas", sameas_test},
      {"sequence",
       kind_test<Kind::String, Kind::List, Kind::Tuple, Kind::Range, Kind::Dict, Kind::Undefined>},
      {"string", kind_test<Kind::String>},
      {"test", without_arguments<known_name_test<find_test>>},
      {"true", without_arguments<true_test>},
      {"undefined", kind_test<Kind::Undefined>},
      {"upper", without_arguments<upper_test>}};
  return kTable;
}

}  // namespace tenon::models::jinja
