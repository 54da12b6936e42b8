// A parsed template.
#pragma once

#include <deque>

#include "jinja/builtins.hpp"
#include "jinja/lexer.hpp"
#include "jinja/operators.hpp"

namespace tenon::models::jinja {

/// Each comment says what `value` and the operands are.
enum class Form : uint8_t {
  Constant,     // the value
  Variable,     // its name
  Brackets,     // a list's elements
  Tuple,        // the elements
  Braces,       // a dict's keys and values in turn
  Attribute,    // its name; the owner
  Item,         // the owner and the key
  Slice,        // the whole, start, stop and step
  Call,         // the function, and then the arguments
  Filter,       // its name; the subject, and then the arguments
  Test,         // as a filter
  Keyword,      // an argument: its name; its value
  Spread,       // an argument with *
  SpreadNamed,  // an argument with **
  Not,
  Negative,
  Positive,
  Binary,      // both sides of the operation
  Comparison,  // the first value, and then a Link for each that follows, as in a < b < c
  Link,        // the right side of the operation
  And,
  Or,
  Conditional,  // the condition, the result if it holds, and the result if not
  Captured      // the text of the block that a filter gets
};

struct Expression {
  Form form;
  Place place;
  Value value{};
  std::vector<const Expression*> operands{};
  Operator operation = Operator::Add;
  Builtin builtin = nullptr;  // of a filter or a test; null if its name is unknown
};

struct Statement;
using Block = std::vector<const Statement*>;

/// A variable, a tuple of targets or a namespace's attribute, with what it is set to.
struct Binding {
  const Expression* target = nullptr;
  const Expression* value = nullptr;  // null for a parameter without a default
};

struct Branch {
  const Expression* condition;
  Block body;
};

/// Each comment says which members of a statement count.
enum class Action : uint8_t {
  Print,    // expression
  If,       // branches, otherwise
  For,      // target, expression, condition, recursive, body, otherwise
  Set,      // target, expression
  Capture,  // body, and an expression over Captured, which is printed unless there is a target
  With,     // bindings, body
  Macro,    // target, bindings as its parameters, body
  Call,     // expression, and the caller as for a macro
  Break,
  Continue
};

struct Statement {
  Action action;
  Place place;
  const Expression* target = nullptr;
  const Expression* expression = nullptr;
  const Expression* condition = nullptr;
  std::vector<Binding> bindings{};
  std::vector<Branch> branches{};
  Block body{};
  Block otherwise{};
  bool recursive = false;
  /// A macro takes these only if its body names them.
  bool takes_varargs = false;
  bool takes_kwargs = false;
  bool takes_caller = false;
};

/// It owns all nodes, so that no destructor recurses, however deep the tree is.
struct Syntax {
  std::deque<Expression> expressions;
  std::deque<Statement> statements;
  Block body;
};

/// Fills `syntax`. After a failure, `place` is where it happened.
void parse(std::string_view source, Syntax& syntax, Place& place);

}  // namespace tenon::models::jinja
