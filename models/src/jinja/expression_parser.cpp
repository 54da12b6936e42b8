#include "jinja/expression_parser.hpp"

namespace tenon::models::jinja {
namespace {

using Node = ExpressionParser::Node;

/// The first and the last operator of each level, from the one that binds least.
constexpr std::pair<Operator, Operator> kLevels[] = {{Operator::Add, Operator::Subtract},
                                                     {Operator::Concatenate, Operator::Concatenate},
                                                     {Operator::Multiply, Operator::Remainder},
                                                     {Operator::Power, Operator::Power}};

std::optional<Value> named_constant(std::string_view name) {
  if (name == "true" || name == "True" || name == "false" || name == "False") {
    return name == "true" || name == "True";
  }
  return name == "none" || name == "None" ? std::optional(Value()) : std::nullopt;
}

}  // namespace

Expression& ExpressionParser::add(Form form, Place place, std::initializer_list<Node> operands,
                                  Value value) {
  return syntax_.expressions.emplace_back(Expression{form, place, std::move(value), operands});
}

Value ExpressionParser::name() { return Text(tokens_.expect(TokenKind::Name, "a name").spelling); }

Node ExpressionParser::variable() {
  const Place place = tokens_.next().place;
  if (named_constant(tokens_.next().spelling)) {
    tokens_.fail_expecting("a variable");
  }
  return &add(Form::Variable, place, {}, name());
}

bool ExpressionParser::at_end_of_tuple() const {
  return tokens_.at(TokenKind::TagEnd) || tokens_.at(TokenKind::OutputEnd) || tokens_.at(")");
}

Node ExpressionParser::tuple(bool with_conditionals) {
  const auto element = [&] { return with_conditionals ? expression() : logical(Form::Or); };
  const Node first = element();
  if (!tokens_.at(",")) {
    return first;
  }
  Expression& all = add(Form::Tuple, first->place, {first});
  while (tokens_.take_if(",") && !at_end_of_tuple()) {
    all.operands.push_back(element());
  }
  return &all;
}

Node ExpressionParser::target(bool with_attributes) {
  Budget::descend();
  const Node first = single_target(with_attributes);
  if (!tokens_.at(",")) {
    return first;
  }
  Expression& all = add(Form::Tuple, first->place, {first});
  while (tokens_.take_if(",") && !at_end_of_tuple() && !tokens_.at("in")) {
    all.operands.push_back(single_target(with_attributes));
  }
  return &all;
}

Node ExpressionParser::single_target(bool with_attributes) {
  if (tokens_.take_if("(")) {
    const Node inner = target(false);
    tokens_.expect(")");
    return inner;
  }
  const Node owner = variable();
  return with_attributes && tokens_.take_if(".")
             ? &add(Form::Attribute, owner->place, {owner}, name())
             : owner;
}

Node ExpressionParser::expression() {
  Budget::descend();
  const size_t unknown_before = unknown_.size();
  Node result = logical(Form::Or);
  while (tokens_.at("if")) {
    const Place place = tokens_.take().place;
    const Node condition = logical(Form::Or);
    const Node otherwise =
        tokens_.take_if("else")
            ? expression()
            : &add(Form::Constant, place, {}, Value::undefined("an `if` without `else` is false"));
    result = &add(Form::Conditional, place, {condition, result, otherwise});
    unknown_.resize(unknown_before);
  }
  return result;
}

Node ExpressionParser::logical(Form form) {
  const auto side = [&] { return form == Form::Or ? logical(Form::And) : negation(); };
  Node left = side();
  while (tokens_.at(form == Form::Or ? "or" : "and")) {
    const Place place = tokens_.take().place;
    left = &add(form, place, {left, side()});
  }
  return left;
}

Node ExpressionParser::negation() {
  Budget::descend();
  const Place place = tokens_.next().place;
  return tokens_.take_if("not") ? &add(Form::Not, place, {negation()}) : comparison();
}

std::optional<Operator> ExpressionParser::take_operator(Operator first, Operator last) {
  if (last == Operator::NotIn && tokens_.at("not") && tokens_.at("in", 1)) {
    tokens_.take();
    tokens_.take();
    return Operator::NotIn;
  }
  for (int each = static_cast<int>(first); each <= static_cast<int>(last); ++each) {
    if (tokens_.take_if(symbol_of(static_cast<Operator>(each)))) {
      return static_cast<Operator>(each);
    }
  }
  return std::nullopt;
}

Node ExpressionParser::comparison() {
  const Node first = binary(0);
  Expression* chain = nullptr;
  Place place = tokens_.next().place;
  while (const auto operation = take_operator(Operator::Equal, Operator::NotIn)) {
    chain = chain != nullptr ? chain : &add(Form::Comparison, place, {first});
    Expression& link = add(Form::Link, place, {binary(0)});
    link.operation = *operation;
    chain->operands.push_back(&link);
    place = tokens_.next().place;
  }
  return chain != nullptr ? chain : first;
}

Node ExpressionParser::binary(size_t level) {
  if (level == std::size(kLevels)) {
    return unary(true);
  }
  Node left = binary(level + 1);
  Place place = tokens_.next().place;
  while (const auto operation = take_operator(kLevels[level].first, kLevels[level].second)) {
    Expression& both = add(Form::Binary, place, {left, binary(level + 1)});
    both.operation = *operation;
    left = &both;
    place = tokens_.next().place;
  }
  return left;
}

/// A sign binds more tightly than a filter: -1|abs is 1.
Node ExpressionParser::unary(bool with_filters) {
  Budget::descend();
  const Place place = tokens_.next().place;
  Node node = postfix(tokens_.take_if("-")   ? &add(Form::Negative, place, {unary(false)})
                      : tokens_.take_if("+") ? &add(Form::Positive, place, {unary(false)})
                                             : primary());
  while (with_filters && (tokens_.at("|") || tokens_.at("is") || tokens_.at("("))) {
    node = tokens_.take_if("|") ? filter(node) : tokens_.take_if("is") ? test(node) : call(node);
  }
  return node;
}

Node ExpressionParser::primary() {
  const Token& token = tokens_.next();
  if (token.kind == TokenKind::Literal) {
    return literal();
  }
  if (token.kind == TokenKind::Name) {
    const std::optional<Value> constant = named_constant(token.spelling);
    return constant ? &add(Form::Constant, tokens_.take().place, {}, *constant) : variable();
  }
  if (tokens_.at("[") || tokens_.at("{")) {
    return tokens_.at("[") ? collection(Form::Brackets, "]") : collection(Form::Braces, "}");
  }
  if (!tokens_.take_if("(")) {
    tokens_.fail_expecting("a value");
  }
  const Node inner = tokens_.at(")") ? &add(Form::Tuple, token.place) : tuple();
  tokens_.expect(")");
  return inner;
}

/// Strings that follow each other are one.
Node ExpressionParser::literal() {
  const Token& first = tokens_.take();
  if (!first.value.is(Kind::String)) {
    return &add(Form::Constant, first.place, {}, first.value);
  }
  Text whole = first.value.text();
  while (tokens_.at(TokenKind::Literal) && tokens_.next().value.is(Kind::String)) {
    whole.append(tokens_.take().value.text());
  }
  return &add(Form::Constant, first.place, {}, std::move(whole));
}

Node ExpressionParser::collection(Form form, std::string_view closing) {
  Expression& all = add(form, tokens_.take().place);
  while (!tokens_.take_if(closing)) {
    all.operands.push_back(expression());
    if (form == Form::Braces) {
      tokens_.expect(":");
      all.operands.push_back(expression());
    }
    if (!tokens_.at(closing)) {
      tokens_.expect(",");
    }
  }
  return &all;
}

Node ExpressionParser::postfix(Node node) {
  while (tokens_.at(".") || tokens_.at("[") || tokens_.at("(")) {
    const Place place = tokens_.next().place;
    if (!tokens_.take_if(".")) {
      node = tokens_.at("[") ? subscript(node) : call(node);
    } else if (tokens_.next().value.is(Kind::Integer)) {
      node = &add(Form::Item, place, {node, literal()});
    } else {
      node = &add(Form::Attribute, place, {node}, name());
    }
  }
  return node;
}

Node ExpressionParser::subscript(Node owner) {
  const Place place = tokens_.take().place;
  const auto bound = [&] {
    return tokens_.at(":") || tokens_.at("]") ? &add(Form::Constant, place) : expression();
  };
  Node key = bound();
  if (tokens_.take_if(":")) {
    const Node stop = bound();
    tokens_.take_if(":");
    const Node step = bound();
    tokens_.expect("]");
    return &add(Form::Slice, place, {owner, key, stop, step});
  }
  if (tokens_.at(",")) {
    Expression& keys = add(Form::Tuple, place, {key});
    while (tokens_.take_if(",")) {
      keys.operands.push_back(expression());
    }
    key = &keys;
  }
  tokens_.expect("]");
  return &add(Form::Item, place, {owner, key});
}

Node ExpressionParser::argument() {
  const Place place = tokens_.next().place;
  if (tokens_.at("*") || tokens_.at("**")) {
    const Form form = tokens_.take().spelling == "*" ? Form::Spread : Form::SpreadNamed;
    return &add(form, place, {expression()});
  }
  if (!tokens_.at(TokenKind::Name) || !tokens_.at("=", 1)) {
    return expression();
  }
  const Value keyword = name();
  tokens_.take();
  return &add(Form::Keyword, place, {expression()}, keyword);
}

void ExpressionParser::add_arguments(Expression& call) {
  tokens_.expect("(");
  bool after_positional = false;
  while (!tokens_.take_if(")")) {
    const Node next = argument();
    const bool positional = next->form < Form::Keyword || next->form > Form::SpreadNamed;
    if (positional && after_positional) {
      tokens_.fail_at(next->place, "an argument without a name follows one with a name or a *");
    }
    after_positional = !positional;
    call.operands.push_back(next);
    if (!tokens_.at(")")) {
      tokens_.expect(",");
    }
  }
}

Node ExpressionParser::call(Node function) {
  Expression& node = add(Form::Call, function->place, {function});
  add_arguments(node);
  return &node;
}

Expression& ExpressionParser::builtin(Form form, Node subject) {
  const Place place = tokens_.next().place;
  Expression& node = add(form, place, {subject}, name());
  node.builtin = (form == Form::Filter ? find_filter : find_test)(node.value.view());
  if (node.builtin == nullptr && !in_condition) {
    unknown_.push_back(&node);
  }
  return node;
}

Node ExpressionParser::filter(Node subject) {
  Expression& node = builtin(Form::Filter, subject);
  if (tokens_.at("(")) {
    add_arguments(node);
  }
  return &node;
}

/// One argument needs no parentheses: `n is divisibleby 3`.
Node ExpressionParser::test(Node subject) {
  const bool negated = tokens_.take_if("not");
  Expression& node = builtin(Form::Test, subject);
  const bool ends = tokens_.at("else") || tokens_.at("or") || tokens_.at("and");
  if (tokens_.at("(")) {
    add_arguments(node);
  } else if (tokens_.at(TokenKind::Literal) || tokens_.at("[") || tokens_.at("{") ||
             (tokens_.at(TokenKind::Name) && !ends)) {
    node.operands.push_back(postfix(primary()));
  }
  return negated ? &add(Form::Not, node.place, {&node}) : &node;
}

void ExpressionParser::require_known_builtins() {
  if (!unknown_.empty()) {
    const Expression& first = *unknown_.front();
    tokens_.fail_at(first.place, "there is no ", first.form == Form::Filter ? "filter" : "test",
                    " '", first.value.view(), "'");
  }
}

}  // namespace tenon::models::jinja
