// One rendering of a template. evaluating.cpp has its expressions, and executing.cpp its
// statements.
#pragma once

#include "jinja/scope.hpp"
#include "jinja/syntax.hpp"

namespace tenon::models::jinja {

class Interpreter {
 public:
  /// `place` follows what is being computed, so that a failure has it.
  explicit Interpreter(Place& place) : place_(place) {}

  Text render(const Block& body, const Dict& variables);

 private:
  /// How a block ended.
  enum class Flow { Finished, Break, Continue };

  Value evaluate(const Expression& node, const Scope& scope);
  Value evaluate_variable(const Expression& node, const Scope& scope);
  Value evaluate_collection(const Expression& node, const Scope& scope);
  Value evaluate_operation(const Expression& node, const Scope& scope);
  Value evaluate_comparison(const Expression& node, const Scope& scope);
  Value evaluate_logical(const Expression& node, const Scope& scope);
  /// Also of a filter or a test. `caller` is the body of a `call` block, or null.
  Value evaluate_call(const Expression& node, const Scope& scope, const Value* caller = nullptr);
  void add_argument(const Expression& node, const Scope& scope, Arguments& arguments);

  Flow execute(const Block& block, Scope& scope, Text& output);
  Flow execute(const Statement& statement, Scope& scope, Text& output);
  Flow execute_if(const Statement& statement, Scope& scope, Text& output);
  Flow execute_for(const Statement& statement, Scope& scope, Text& output);
  Flow execute_loop(const Statement& statement, const Value& iterable, size_t depth, Scope& scope,
                    Text& output);
  Flow execute_capture(const Statement& statement, Scope& scope, Text& output);
  Flow execute_with(const Statement& statement, Scope& scope, Text& output);
  Flow execute_call(const Statement& statement, Scope& scope, Text& output);
  void assign(const Expression& target, const Value& value, Scope& scope);
  Value macro_of(const Statement& definition, Scope& scope);
  void bind_parameters(const Statement& definition, const Arguments& arguments, Scope& scope);

  Place& place_;
  Namespaces namespaces_;
  Value captured_;  // what Form::Captured gives
  const Value loop_name_ = "loop";
};

}  // namespace tenon::models::jinja
