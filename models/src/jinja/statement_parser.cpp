// The tags of a template.
#include <algorithm>
#include <utility>

#include "jinja/expression_parser.hpp"

namespace tenon::models::jinja {
namespace {

class StatementParser {
 public:
  StatementParser(std::string_view source, Syntax& syntax, Place& place)
      : tokens_(source, place), syntax_(syntax), expressions_(tokens_, syntax) {}

  void read() {
    syntax_.body = statements({});
    expressions_.require_known_builtins();
  }

 private:
  using Words = std::initializer_list<std::string_view>;
  /// What the statements of a block stand directly in.
  enum class Within { Condition, Loop, Scope, Macro };

  Statement& add(Action action, Place place) {
    return syntax_.statements.emplace_back(Statement{action, place});
  }

  /// Reads up to the end, or into a tag that starts with one of `ends`.
  Block statements(Words ends) {
    Block block;
    while (!tokens_.at(TokenKind::End)) {
      const Token& token = tokens_.take();
      if (token.kind != TokenKind::TagStart) {
        block.push_back(&output(token));
      } else if (std::ranges::any_of(ends, [&](auto word) { return tokens_.at(word); })) {
        break;
      } else {
        block.push_back(&tag());
        tokens_.expect(TokenKind::TagEnd, "'%}'");
      }
    }
    return block;
  }

  const Statement& output(const Token& first) {
    Statement& statement = add(Action::Print, first.place);
    if (first.kind == TokenKind::Data) {
      statement.expression = &expressions_.add(Form::Constant, first.place, {}, first.value);
    } else {
      statement.expression = expressions_.tuple();
      tokens_.expect(TokenKind::OutputEnd, "'}}'");
    }
    return statement;
  }

  /// Ends the tag that opens a block, and reads the block. The last of `ends` closes `owner`.
  Block block(const Statement& owner, Within within, Words ends) {
    tokens_.take_if(":");
    tokens_.expect(TokenKind::TagEnd, "'%}'");
    const bool was_in_condition =
        std::exchange(expressions_.in_condition, within == Within::Condition);
    const bool was_in_loop =
        std::exchange(in_loop_, within == Within::Loop || (in_loop_ && within != Within::Macro));
    Block body = statements(ends);
    expressions_.in_condition = was_in_condition;
    in_loop_ = was_in_loop;
    if (tokens_.at(TokenKind::End)) {
      tokens_.fail_at(owner.place, "this block lacks its '", *std::rbegin(ends), "'");
    }
    return body;
  }

  Block last_block(const Statement& owner, Within within, std::string_view end) {
    Block body = block(owner, within, {end});
    tokens_.take();
    return body;
  }

  const Statement& tag() {
    Budget::descend();
    using Read = void (StatementParser::*)(Statement&);
    struct Tag {
      std::string_view name;
      Action action;
      Read read;
    };
    static constexpr Tag kTags[] = {{"break", Action::Break, &StatementParser::read_jump},
                                    {"call", Action::Call, &StatementParser::read_call},
                                    {"continue", Action::Continue, &StatementParser::read_jump},
                                    {"filter", Action::Capture, &StatementParser::read_filter},
                                    {"for", Action::For, &StatementParser::read_for},
                                    {"generation", Action::With, &StatementParser::read_generation},
                                    {"if", Action::If, &StatementParser::read_if},
                                    {"macro", Action::Macro, &StatementParser::read_macro},
                                    {"print", Action::Print, &StatementParser::read_print},
                                    {"set", Action::Set, &StatementParser::read_set},
                                    {"with", Action::With, &StatementParser::read_with}};
    const Token& name = tokens_.expect(TokenKind::Name, "the name of a tag");
    const Tag* found = std::ranges::find(kTags, name.spelling, &Tag::name);
    if (found == std::end(kTags)) {
      tokens_.fail_at(name.place, "the tag '", name.spelling, "' is unknown, or out of place");
    }
    Statement& statement = add(found->action, name.place);
    (this->*found->read)(statement);
    return statement;
  }

  void read_jump(Statement& statement) {
    if (!in_loop_) {
      tokens_.fail_at(statement.place, "'break' and 'continue' must stand in a loop");
    }
  }

  void read_print(Statement& statement) { statement.expression = expressions_.expression(); }

  void read_if(Statement& statement) {
    do {
      const bool was_in_condition = std::exchange(expressions_.in_condition, true);
      const Expression* condition = expressions_.tuple(false);
      expressions_.in_condition = was_in_condition;
      statement.branches.push_back(
          {condition, block(statement, Within::Condition, {"elif", "else", "endif"})});
    } while (tokens_.take_if("elif"));
    if (tokens_.take().spelling == "else") {
      statement.otherwise = last_block(statement, Within::Condition, "endif");
    }
  }

  void read_for(Statement& statement) {
    statement.target = expressions_.target(false);
    tokens_.expect("in");
    statement.expression = expressions_.tuple(false);
    statement.condition = tokens_.take_if("if") ? expressions_.expression() : nullptr;
    statement.recursive = tokens_.take_if("recursive");
    statement.body = block(statement, Within::Loop, {"else", "endfor"});
    if (tokens_.take().spelling == "else") {
      statement.otherwise =
          last_block(statement, statement.recursive ? Within::Macro : Within::Scope, "endfor");
    }
  }

  void read_set(Statement& statement) {
    statement.target = expressions_.target(true);
    if (tokens_.take_if("=")) {
      statement.expression = expressions_.tuple();
      return;
    }
    statement.action = Action::Capture;
    read_captured(statement, &expressions_.add(Form::Captured, statement.place), "endset");
  }

  void read_filter(Statement& statement) {
    const Expression* captured = &expressions_.add(Form::Captured, statement.place);
    read_captured(statement, expressions_.filter(captured), "endfilter");
  }

  void read_captured(Statement& statement, const Expression* filtered, std::string_view end) {
    while (tokens_.take_if("|")) {
      filtered = expressions_.filter(filtered);
    }
    statement.expression = filtered;
    statement.body = last_block(statement, Within::Scope, end);
  }

  void read_with(Statement& statement) {
    while (!tokens_.at(TokenKind::TagEnd)) {
      if (!statement.bindings.empty()) {
        tokens_.expect(",");
      }
      const Expression* target = expressions_.target(false);
      tokens_.expect("=");
      statement.bindings.push_back({target, expressions_.expression()});
    }
    statement.body = last_block(statement, Within::Scope, "endwith");
  }

  /// transformers marks the assistant's text with it, for training. It changes no output.
  void read_generation(Statement& statement) {
    statement.body = last_block(statement, Within::Macro, "endgeneration");
  }

  void read_macro(Statement& statement) {
    statement.target = expressions_.variable();
    read_parameters(statement);
    read_macro_body(statement, "endmacro");
  }

  void read_call(Statement& statement) {
    if (tokens_.at("(")) {
      read_parameters(statement);
    }
    statement.expression = expressions_.expression();
    if (statement.expression->form != Form::Call) {
      tokens_.fail_at(statement.place, "'call' needs a call of a macro");
    }
    read_macro_body(statement, "endcall");
  }

  void read_parameters(Statement& statement) {
    std::vector<Binding>& parameters = statement.bindings;
    tokens_.expect("(");
    while (!tokens_.take_if(")")) {
      if (!parameters.empty()) {
        tokens_.expect(",");
      }
      const Expression* name = expressions_.variable();
      if (!tokens_.at("=") && !parameters.empty() && parameters.back().value != nullptr) {
        tokens_.fail_at(name->place, "a parameter without a default follows one that has one");
      }
      parameters.push_back({name, tokens_.take_if("=") ? expressions_.expression() : nullptr});
    }
  }

  void read_macro_body(Statement& statement, std::string_view end) {
    const size_t first = syntax_.expressions.size();
    statement.body = last_block(statement, Within::Macro, end);
    Budget::spend(syntax_.expressions.size() - first);
    const auto takes = [&](std::string_view name) {
      const auto names_it = [&](const Expression& each) {
        return each.form == Form::Variable && each.value.view() == name;
      };
      const auto declares_it = [&](const Binding& each) { return names_it(*each.target); };
      return std::any_of(syntax_.expressions.begin() + static_cast<int64_t>(first),
                         syntax_.expressions.end(), names_it) &&
             std::ranges::none_of(statement.bindings, declares_it);
    };
    statement.takes_varargs = takes("varargs");
    statement.takes_kwargs = takes("kwargs");
    statement.takes_caller = takes("caller");
  }

  TokenStream tokens_;
  Syntax& syntax_;
  ExpressionParser expressions_;
  bool in_loop_ = false;
};

}  // namespace

void parse(std::string_view source, Syntax& syntax, Place& place) {
  StatementParser(source, syntax, place).read();
}

}  // namespace tenon::models::jinja
