// Expressions, with Jinja's precedence.
#pragma once

#include "jinja/syntax.hpp"
#include "jinja/token_stream.hpp"

namespace tenon::models::jinja {

class ExpressionParser {
 public:
  using Node = const Expression*;

  ExpressionParser(TokenStream& tokens, Syntax& syntax) : tokens_(tokens), syntax_(syntax) {}

  Node expression();
  /// One expression, or several between commas. In the head of a `for` or an `if`, none of them can
  /// be a conditional.
  Node tuple(bool with_conditionals = true);
  /// What a `set`, a `for` or a `with` assigns to.
  Node target(bool with_attributes);
  Node variable();
  /// Takes a filter's name and arguments.
  Node filter(Node subject);
  Expression& add(Form form, Place place, std::initializer_list<Node> operands = {},
                  Value value = {});

  /// Jinja refuses an unknown filter or test at once, unless it stands directly in an `if` or in a
  /// conditional expression. There it fails only when it is reached.
  bool in_condition = false;
  void require_known_builtins();

 private:
  Node logical(Form form);
  Node negation();
  Node comparison();
  Node binary(size_t level);
  Node unary(bool with_filters);
  Node primary();
  Node literal();
  Node collection(Form form, std::string_view closing);
  Node postfix(Node node);
  Node subscript(Node owner);
  Node call(Node function);
  Node test(Node subject);
  Expression& builtin(Form form, Node subject);
  void add_arguments(Expression& call);
  Node argument();
  Node single_target(bool with_attributes);
  std::optional<Operator> take_operator(Operator first, Operator last);
  Value name();
  bool at_end_of_tuple() const;

  TokenStream& tokens_;
  Syntax& syntax_;
  std::vector<Node> unknown_;
};

}  // namespace tenon::models::jinja
