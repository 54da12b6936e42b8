// What statements do.
#include <algorithm>

#include "jinja/interpreter.hpp"
#include "jinja/loop.hpp"
#include "jinja/printing.hpp"

namespace tenon::models::jinja {
namespace {

/// The arguments by name that are for none of `parameters`.
Dict other_named(const Arguments& arguments, std::span<const Binding> parameters,
                 bool takes_caller) {
  Dict others;
  for (const Dict::Entry& entry : arguments.named.entries()) {
    Budget::spend(parameters.size());
    const std::string_view name = entry.key.view();
    const auto is_for = [&](const Binding& each) { return each.target->value.view() == name; };
    if (std::ranges::none_of(parameters, is_for) && !(takes_caller && name == "caller")) {
      others.set(entry.key, entry.value);
    }
  }
  return others;
}

/// Sets `varargs`, `kwargs` and `caller`, for a macro that takes them.
void bind_leftovers(const Statement& macro, const Arguments& arguments, Scope& scope) {
  const List& positional = arguments.positional;
  const size_t bound = std::min(positional.size(), macro.bindings.size());
  if (macro.takes_varargs) {
    const List more(positional.begin() + static_cast<int64_t>(bound), positional.end());
    scope.set("varargs", {more, Kind::Tuple});
  } else if (positional.size() > bound) {
    fail(arguments.callee, " takes at most ", std::to_string(bound), " arguments");
  }
  const Dict others =
      other_named(arguments, std::span(macro.bindings).subspan(bound), macro.takes_caller);
  if (macro.takes_kwargs) {
    scope.set("kwargs", others);
  } else if (!others.entries().empty()) {
    fail(arguments.callee, " cannot take the argument '", others.entries()[0].key.view(), "'");
  }
  if (macro.takes_caller) {
    const Value* caller = arguments.named.find("caller");
    scope.set("caller", caller != nullptr ? *caller : Value::undefined_variable("caller"));
  }
}

}  // namespace

Text Interpreter::render(const Block& body, const Dict& variables) {
  Scope scope(nullptr);
  for (const auto& [name, value] : variables.entries()) {
    scope.set(name, value);
  }
  Text output;
  execute(body, scope, output);
  return output;
}

Interpreter::Flow Interpreter::execute(const Block& block, Scope& scope, Text& output) {
  Budget::descend();
  for (const Statement* statement : block) {
    if (const Flow flow = execute(*statement, scope, output); flow != Flow::Finished) {
      return flow;
    }
  }
  return Flow::Finished;
}

Interpreter::Flow Interpreter::execute(const Statement& statement, Scope& scope, Text& output) {
  place_ = statement.place;
  switch (statement.action) {
    case Action::Print:
      print(evaluate(*statement.expression, scope), output);
      break;
    case Action::Set:
      assign(*statement.target, evaluate(*statement.expression, scope), scope);
      break;
    case Action::Macro:
      assign(*statement.target, macro_of(statement, scope), scope);
      break;
    case Action::If:
      return execute_if(statement, scope, output);
    case Action::For:
      return execute_for(statement, scope, output);
    case Action::Capture:
      return execute_capture(statement, scope, output);
    case Action::With:
      return execute_with(statement, scope, output);
    case Action::Call:
      return execute_call(statement, scope, output);
    case Action::Break:
      return Flow::Break;
    case Action::Continue:
      return Flow::Continue;
  }
  return Flow::Finished;
}

void Interpreter::assign(const Expression& target, const Value& value, Scope& scope) {
  place_ = target.place;
  Budget::descend();
  if (target.form == Form::Variable) {
    scope.set(target.value, value);
  } else if (target.form == Form::Attribute) {
    evaluate(*target.operands[0], scope).members().set(target.value, value);
  } else {
    const List values = unpacked(value, target.operands.size());
    for (size_t i = 0; i < values.size(); ++i) {
      assign(*target.operands[i], values[i], scope);
    }
  }
}

Interpreter::Flow Interpreter::execute_if(const Statement& statement, Scope& scope, Text& output) {
  for (const Branch& branch : statement.branches) {
    if (evaluate(*branch.condition, scope).holds()) {
      return execute(branch.body, scope, output);
    }
  }
  return execute(statement.otherwise, scope, output);
}

Interpreter::Flow Interpreter::execute_for(const Statement& statement, Scope& scope, Text& output) {
  return execute_loop(statement, evaluate(*statement.expression, scope), 0, scope, output);
}

Interpreter::Flow Interpreter::execute_loop(const Statement& statement, const Value& iterable,
                                            size_t depth, Scope& scope, Text& output) {
  const auto accepts = [&](const Value& element) {
    Scope trial(&scope);
    assign(*statement.target, element, trial);
    return evaluate(*statement.condition, trial).holds();
  };
  const auto recurse = [&](const Value& inner) {
    Text inner_output;
    execute_loop(statement, inner, depth + 1, scope, inner_output);
    return Value(std::move(inner_output));
  };
  const auto loop =
      share(Loop(iterable, depth, statement.condition != nullptr ? accepts : Loop::Condition(),
                 statement.recursive ? recurse : Loop::Recursion()));
  const std::unique_ptr<Loop, void (*)(Loop*)> finisher(loop.get(),
                                                        [](Loop* ended) { ended->finish(); });
  const Value variable = Value::loop(loop, iterable);

  // Jinja runs the `else` block unless some pass came to the end of the body.
  bool finished_a_pass = false;
  while (const std::optional<Value> element = loop->advance()) {
    Scope pass(&scope);
    pass.set(loop_name_, variable);
    assign(*statement.target, *element, pass);
    const Flow flow = execute(statement.body, pass, output);
    finished_a_pass = finished_a_pass || flow == Flow::Finished;
    if (flow == Flow::Break) {
      break;
    }
  }
  Scope otherwise(&scope);
  return finished_a_pass ? Flow::Finished : execute(statement.otherwise, otherwise, output);
}

Interpreter::Flow Interpreter::execute_capture(const Statement& statement, Scope& scope,
                                               Text& output) {
  Scope inner(&scope);
  Text captured;
  if (const Flow flow = execute(statement.body, inner, captured); flow != Flow::Finished) {
    return flow;
  }
  captured_ = std::move(captured);
  const Value filtered = evaluate(*statement.expression, inner);
  if (statement.target != nullptr) {
    assign(*statement.target, filtered, scope);
  } else {
    output.append(filtered.text());
  }
  return Flow::Finished;
}

Interpreter::Flow Interpreter::execute_with(const Statement& statement, Scope& scope,
                                            Text& output) {
  Scope inner(&scope);
  for (const Binding& binding : statement.bindings) {
    assign(*binding.target, evaluate(*binding.value, scope), inner);
  }
  return execute(statement.body, inner, output);
}

Interpreter::Flow Interpreter::execute_call(const Statement& statement, Scope& scope,
                                            Text& output) {
  const Value caller = macro_of(statement, scope);
  output.append(evaluate_call(*statement.expression, scope, &caller).text());
  return Flow::Finished;
}

Value Interpreter::macro_of(const Statement& definition, Scope& scope) {
  return Value::function([this, &definition, outer = scope.reference()](Arguments& arguments) {
    if (outer.expired()) {
      fail(arguments.callee, " is called outside the block that defines it");
    }
    Scope inner(outer.lock().get());
    bind_parameters(definition, arguments, inner);
    Text output;
    execute(definition.body, inner, output);
    return Value(std::move(output));
  });
}

/// A default is computed at each call, and sees the other parameters.
void Interpreter::bind_parameters(const Statement& definition, const Arguments& arguments,
                                  Scope& scope) {
  bind_leftovers(definition, arguments, scope);
  std::vector<const Binding*> defaulted;
  for (size_t i = 0; i < definition.bindings.size(); ++i) {
    const Binding& parameter = definition.bindings[i];
    const Value& name = parameter.target->value;
    const Value* given =
        i < arguments.positional.size() ? &arguments.positional[i] : arguments.named.find(name);
    scope.set(name, given != nullptr ? *given : Value::undefined_variable(name));
    if (given == nullptr && parameter.value != nullptr) {
      defaulted.push_back(&parameter);
    }
  }
  for (const Binding* parameter : defaulted) {
    scope.set(parameter->target->value, evaluate(*parameter->value, scope));
  }
}

}  // namespace tenon::models::jinja
