// XGrammar's lexer reads the text. Its parser lacks GBNF's dot and empty alternatives, and has
// macros that would let in special tokens.
#include "constraints/gbnf.hpp"

#include <grammar_parser.h>

#include "replies/tools.hpp"
#include "text/unicode.hpp"

namespace tenon::models::constraints {
namespace {

class GbnfParser {
 public:
  GbnfParser(const std::string& source, Grammar& grammar)
      : tokens_(xgrammar::EBNFLexer().Tokenize(source)), grammar_(grammar) {}

  Symbol root() {
    declare_rules();
    while (!sees(Type::EndOfFile)) {
      const Symbol& rule = rules_.at(expect(Type::RuleName, "a rule's name and ::=").lexeme);
      expect(Type::Assign, "::=");
      add_alternatives(rule, 0);
    }
    for (const Loop& loop : loops_) {
      grammar_.add_each(loop.rule, loop.item, loop.then);
    }
    if (!rules_.contains("root")) {
      throw Unenforceable("it has no rule named root");
    }
    return rules_.at("root");
  }

 private:
  using Type = xgrammar::EBNFLexer::TokenType;
  using Token = xgrammar::EBNFLexer::Token;
  static constexpr int kMostLevels = 64;
  static constexpr int64_t kMostRepeats = 1 << 16;

  struct Loop {
    Symbol rule;
    Symbol item;
    Symbol then;
  };

  [[noreturn]] static void fail(const Token& at, std::string_view cause) {
    throw Unenforceable(text("line ", at.line, ", column ", at.column, ": ", cause));
  }

  bool sees(Type type, size_t ahead = 0) const {
    return at_ + ahead < tokens_.size() && tokens_[at_ + ahead].type == type;
  }

  bool take(Type type) {
    const bool found = sees(type);
    at_ += found ? 1 : 0;
    return found;
  }

  const Token& expect(Type type, std::string_view what) {
    const Token& token = tokens_[at_];
    if (!take(type)) {
      fail(token, text("expected ", what, ", and found ",
                       token.type == Type::EndOfFile ? "the end" : shown(token.lexeme)));
    }
    return token;
  }

  void declare_rules() {
    for (const Token& token : tokens_) {
      if (token.max_tokens >= 0 || token.max_chars >= 0 || token.is_lazy || token.temperature) {
        fail(token, "a rule's attributes cannot be enforced");
      }
      if (token.type == Type::RuleName) {
        const Symbol rule = grammar_.rule("grammar: the rule " + shown(token.lexeme));
        if (!rules_.emplace(token.lexeme, rule).second) {
          fail(token, "the rule " + shown(token.lexeme) + " is defined twice");
        }
      }
    }
  }

  void add_alternatives(const Symbol& rule, int depth) {
    do {
      Sequence sequence;
      while (!sees(Type::Pipe) && !sees(Type::RParen) && !sees(Type::RuleName) &&
             !sees(Type::EndOfFile)) {
        const Symbol symbol = element(depth);
        sequence.push_back(repeated(symbol, repetition()));
      }
      grammar_.add(rule, sequence);
    } while (take(Type::Pipe));
  }

  /// XGrammar is many times faster where a loop holds its item's alternatives itself. Those are
  /// filled in at the end, when all rules have been read.
  Symbol repeated(const Symbol& item, Counts counts) {
    if (item.rule == Symbol::kTerminal || counts.bounded() || counts.least > 1) {
      return item.times(counts);
    }
    Symbol loop = grammar_.shared("loop of " + item.ebnf, [&](const Symbol& rule) {
      grammar_.add(rule, {});
      loops_.push_back({rule, item, rule});
    });
    if (counts.least == 0) {
      return loop;
    }
    return grammar_.shared("run of " + item.ebnf,
                           [&](const Symbol& rule) { loops_.push_back({rule, item, loop}); });
  }

  Symbol element(int depth) {
    const Token& token = tokens_[at_];
    if (take(Type::LParen)) {
      if (depth == kMostLevels) {
        fail(token, text("it is past the limit of ", kMostLevels, " levels of groups"));
      }
      Symbol group = grammar_.rule();
      add_alternatives(group, depth + 1);
      expect(Type::RParen, ")");
      return group;
    }
    if (take(Type::LBracket)) {
      return grammar_.characters(character_class());
    }
    if (take(Type::StringLiteral)) {
      const auto literal = std::any_cast<std::string>(token.value);
      if (valid_bytes(literal) != literal.size()) {
        fail(token, "an escape in this string names no character");
      }
      return Symbol::literal(literal);
    }
    const auto found = rules_.find(expect(Type::Identifier, "a string, class or rule").lexeme);
    if (found == rules_.end() && token.lexeme != ".") {
      fail(token, "the rule " + shown(token.lexeme) + " is not defined");
    }
    return found == rules_.end() ? grammar_.characters(Characters::all()) : found->second;
  }

  char32_t class_character() {
    return take(Type::Dash)
               ? '-'
               : std::any_cast<int32_t>(expect(Type::CharInCharClass, "a character").value);
  }

  Characters character_class() {
    const bool negated = take(Type::Caret);
    std::vector<Characters::Range> ranges;
    while (!take(Type::RBracket)) {
      const Token& start = tokens_[at_];
      const char32_t first = class_character();
      const char32_t last =
          !sees(Type::RBracket, 1) && take(Type::Dash) ? class_character() : first;
      if (last < first) {
        fail(start, "a range must go from a character to a later one");
      }
      ranges.push_back({first, last});
    }
    return negated ? ~Characters(ranges) : Characters(ranges);
  }

  int64_t count() {
    const Token& token = expect(Type::IntegerLiteral, "a count");
    const auto value = std::any_cast<int64_t>(token.value);
    if (value > kMostRepeats) {
      fail(token, text("it is past the limit of ", kMostRepeats, " repetitions"));
    }
    return value;
  }

  Counts repetition() {
    const Token& start = tokens_[at_];
    if (take(Type::Star)) {
      return {};
    }
    if (take(Type::Plus)) {
      return {.least = 1};
    }
    if (!take(Type::LBrace)) {
      return {take(Type::Question) ? 0 : 1, 1};
    }
    Counts counts;
    counts.least = count();
    if (!take(Type::Comma)) {
      counts.most = counts.least;
    } else if (!sees(Type::RBrace)) {
      counts.most = count();
    }
    expect(Type::RBrace, "}");
    if (counts.most < counts.least) {
      fail(start, "a repetition {n,m} needs n to be at most m");
    }
    return counts;
  }

  std::vector<Token> tokens_;
  size_t at_ = 0;
  Grammar& grammar_;
  std::map<std::string, Symbol> rules_;
  std::vector<Loop> loops_;
};

}  // namespace

Symbol add_gbnf(std::string_view source, Grammar& grammar) {
  constexpr std::string_view kByteOrderMark = "\ufeff";
  constexpr size_t kStepsOfByte = 16;
  grammar.budget.spend(source.size() * kStepsOfByte);
  source.remove_prefix(source.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  if (source.find('\0') != std::string_view::npos) {
    throw Unenforceable("it has a NUL, which a grammar writes as \\u0000");
  }
  return GbnfParser(std::string(source), grammar).root();
}

}  // namespace tenon::models::constraints
