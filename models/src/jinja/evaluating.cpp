// The values of expressions.
#include "jinja/interpreter.hpp"
#include "jinja/loop.hpp"

namespace tenon::models::jinja {
namespace {

void add_named(const Value& name, Value value, Arguments& arguments) {
  if (arguments.named.find(name.text()) != nullptr) {
    fail("the argument '", name.view(), "' is given twice");
  }
  arguments.named.set(name, std::move(value));
}

Value called(const Value& function, Arguments& arguments) {
  if (function.is(Kind::Loop)) {
    return function.loop().recurse(arguments.only("iterable"));
  }
  return function.function()(arguments);
}

}  // namespace

Value Interpreter::evaluate(const Expression& node, const Scope& scope) {
  place_ = node.place;
  Budget::descend();
  switch (node.form) {
    case Form::Constant:
      return node.value;
    case Form::Captured:
      return captured_;
    case Form::Variable:
      return evaluate_variable(node, scope);
    case Form::Brackets:
    case Form::Tuple:
    case Form::Braces:
      return evaluate_collection(node, scope);
    case Form::Call:
    case Form::Filter:
    case Form::Test:
      return evaluate_call(node, scope);
    case Form::Comparison:
      return evaluate_comparison(node, scope);
    case Form::And:
    case Form::Or:
    case Form::Conditional:
      return evaluate_logical(node, scope);
    default:
      return evaluate_operation(node, scope);
  }
}

Value Interpreter::evaluate_variable(const Expression& node, const Scope& scope) {
  if (const Value* found = scope.find(node.value)) {
    return *found;
  }
  return global_function(node.value.view(), namespaces_)
      .value_or(Value::undefined_variable(node.value));
}

Value Interpreter::evaluate_collection(const Expression& node, const Scope& scope) {
  List values;
  values.reserve(node.operands.size());
  for (const Expression* operand : node.operands) {
    values.push_back(evaluate(*operand, scope));
  }
  place_ = node.place;
  if (node.form != Form::Braces) {
    return {std::move(values), node.form == Form::Brackets ? Kind::List : Kind::Tuple};
  }
  Dict entries;
  for (size_t i = 0; i < values.size(); i += 2) {
    entries.set(values[i], values[i + 1]);
  }
  return entries;
}

/// One that needs the values of all its operands.
Value Interpreter::evaluate_operation(const Expression& node, const Scope& scope) {
  std::array<Value, 4> values;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    values[i] = evaluate(*node.operands[i], scope);
  }
  place_ = node.place;
  switch (node.form) {
    case Form::Attribute:
      return attribute_of(values[0], node.value);
    case Form::Item:
      return item_of(values[0], values[1]);
    case Form::Slice:
      return slice_of(values[0], values[1], values[2], values[3]);
    case Form::Not:
      return !values[0].holds();
    case Form::Negative:
      return negated(values[0]);
    case Form::Positive:
      return negated(negated(values[0]));
    default:
      return operate(node.operation, values[0], values[1]);
  }
}

Value Interpreter::evaluate_comparison(const Expression& node, const Scope& scope) {
  Value left = evaluate(*node.operands[0], scope);
  for (const Expression* link : std::span(node.operands).subspan(1)) {
    Value right = evaluate(*link->operands[0], scope);
    place_ = link->place;
    if (!operate(link->operation, left, right).holds()) {
      return false;
    }
    left = std::move(right);
  }
  return true;
}

Value Interpreter::evaluate_logical(const Expression& node, const Scope& scope) {
  Value first = evaluate(*node.operands[0], scope);
  if (node.form == Form::Conditional) {
    return evaluate(*node.operands[first.holds() ? 1 : 2], scope);
  }
  if (first.holds() == (node.form == Form::Or)) {
    return first;
  }
  return evaluate(*node.operands[1], scope);
}

void Interpreter::add_argument(const Expression& node, const Scope& scope, Arguments& arguments) {
  if (node.form == Form::Keyword) {
    add_named(node.value, evaluate(*node.operands[0], scope), arguments);
  } else if (node.form == Form::Spread) {
    const Elements elements(evaluate(*node.operands[0], scope));
    arguments.positional.insert(arguments.positional.end(), elements.begin(), elements.end());
  } else if (node.form == Form::SpreadNamed) {
    const Value entries = evaluate(*node.operands[0], scope);
    for (const auto& [name, value] : entries.dict().entries()) {
      add_named(name, value, arguments);
    }
  } else {
    arguments.positional.push_back(evaluate(node, scope));
  }
}

Value Interpreter::evaluate_call(const Expression& node, const Scope& scope, const Value* caller) {
  const Value first = evaluate(*node.operands[0], scope);
  const Value& name = node.form == Form::Call ? node.operands[0]->value : node.value;
  Arguments arguments{name.is(Kind::String) ? name.view() : "the function"};
  for (const Expression* operand : std::span(node.operands).subspan(1)) {
    add_argument(*operand, scope, arguments);
  }
  place_ = node.place;
  if (caller != nullptr) {
    add_named("caller", *caller, arguments);
  }
  if (node.form == Form::Call) {
    return called(first, arguments);
  }
  if (node.builtin == nullptr) {
    fail("there is no ", node.form == Form::Filter ? "filter" : "test", " '", name.view(), "'");
  }
  return node.builtin(first, arguments);
}

}  // namespace tenon::models::jinja
