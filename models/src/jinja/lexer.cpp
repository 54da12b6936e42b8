#include "jinja/lexer.hpp"

#include "jinja/literals.hpp"

namespace tenon::models::jinja {
namespace {

/// The place after the white space at `start`.
size_t after_spaces(std::string_view source, size_t start) {
  while (start < source.size() && is_space(code_at(source, start))) {
    start += character_bytes(source[start]);
  }
  return start;
}

class Lexer {
 public:
  Lexer(std::string_view source, Place& place) : source_(source), at_(place) {}

  MeteredVector<Token> read() {
    for (size_t start = 0; (start = next_opening()) != kNowhere;) {
      const char kind = source_[start + 1];
      read_data_before(start);
      if (kind == '#') {
        skip_comment();
      } else if (const size_t end = end_of_word_tag(at_, "raw"); end != kNowhere) {
        read_raw(end);
      } else {
        read_tag(kind == '%');
      }
    }
    add_data(source_.size());
    at_ = source_.size();
    tokens_.push_back({TokenKind::End, at_, ""});
    return std::move(tokens_);
  }

 private:
  bool has(size_t place, std::string_view text) const {
    return place <= source_.size() && source_.substr(place).starts_with(text);
  }
  /// The size of the - or + that may stand on the inside of a delimiter.
  size_t sign_at(size_t place) const { return has(place, "-") || has(place, "+") ? 1 : 0; }

  size_t next_opening() const {
    size_t start = source_.find('{', at_);
    while (start != kNowhere && !has(start, "{{") && !has(start, "{%") && !has(start, "{#")) {
      start = source_.find('{', start + 1);
    }
    return start;
  }

  void add(TokenKind kind, size_t size, Value value = {}) {
    tokens_.push_back({kind, at_, source_.substr(at_, size), std::move(value)});
    at_ += size;
  }

  void add_data(size_t end) {
    if (end > at_) {
      add(TokenKind::Data, end - at_, Text(source_.substr(at_, end - at_)));
    }
  }

  /// A - takes all the white space before a delimiter. Without a sign, a tag or a comment takes the
  /// white space that it is indented by.
  void read_data_before(size_t opening) {
    const bool takes_all = has(opening + 2, "-");
    size_t end = opening;
    while (end > at_ && (takes_all || source_[end - 1] != '\n') &&
           is_space(code_at(source_, previous_start(source_, end)))) {
      end = previous_start(source_, end);
    }
    const bool indented =
        (end == 0 || source_[end - 1] == '\n') && !has(opening, "{{") && !has(opening + 2, "+");
    add_data(takes_all || indented ? end : opening);
    at_ = opening;
  }

  /// The place after a closing delimiter and the white space that it takes: all with a -, none with
  /// a +, and else the line end after a tag or a comment.
  size_t after_closing(size_t place) const {
    const size_t end = place + sign_at(place) + 2;
    if (has(place, "-")) {
      return after_spaces(source_, end);
    }
    return !has(place, "+") && !has(place, "}}") && has(end, "\n") ? end + 1 : end;
  }

  /// If a tag of just this word opens at `start`, the place of its closing delimiter.
  size_t end_of_word_tag(size_t start, std::string_view word) const {
    const size_t name = after_spaces(source_, start + 2 + sign_at(start + 2));
    if (!has(start, "{%") || !has(name, word)) {
      return kNowhere;
    }
    const size_t closing = after_spaces(source_, name + word.size());
    return has(closing + sign_at(closing), "%}") ? closing : kNowhere;
  }

  void skip_comment() {
    const size_t inside = at_ + 2 + sign_at(at_ + 2);
    const size_t end = source_.find("#}", inside);
    if (end == kNowhere) {
      fail("the comment has no end");
    }
    at_ = after_closing(end > inside ? end - sign_at(end - 1) : end);
  }

  void read_raw(size_t closing) {
    size_t start = closing;
    size_t end = kNowhere;
    while (end == kNowhere && (start = source_.find("{%", start + 1)) != kNowhere) {
      end = end_of_word_tag(start, "endraw");
    }
    if (end == kNowhere) {
      fail("'raw' has no 'endraw'");
    }
    at_ = has(closing, "-") ? after_closing(closing) : closing + sign_at(closing) + 2;
    read_data_before(start);
    at_ = after_closing(end);
  }

  void read_tag(bool is_statement) {
    const Place start = at_;
    const std::string_view closing = is_statement ? "%}" : "}}";
    add(is_statement ? TokenKind::TagStart : TokenKind::OutputStart, 2 + sign_at(at_ + 2));
    open_brackets_ = 0;
    while ((at_ = after_spaces(source_, at_)) < source_.size()) {
      const size_t sign = is_statement || has(at_, "-") ? sign_at(at_) : 0;
      if (open_brackets_ <= 0 && has(at_ + sign, closing)) {
        tokens_.push_back({is_statement ? TokenKind::TagEnd : TokenKind::OutputEnd, at_, closing});
        at_ = after_closing(at_);
        return;
      }
      read_token();
    }
    at_ = start;
    fail("this tag lacks its '", closing, "', or a closing bracket");
  }

  void read_token() {
    const std::string_view rest = source_.substr(at_);
    if (rest[0] == '"' || rest[0] == '\'') {
      Literal string = string_literal(rest);
      add(TokenKind::Literal, string.size, std::move(string.value));
    } else if (rest[0] >= '0' && rest[0] <= '9') {
      Literal number = number_literal(rest, source_[at_ - 1] != '.');
      add(TokenKind::Literal, number.size, std::move(number.value));
    } else if (const size_t size = name_size(rest); size > 0) {
      add(TokenKind::Name, size);
    } else {
      read_symbol(rest);
    }
  }

  static size_t name_size(std::string_view rest) {
    size_t size = 0;
    while (size < rest.size() && (rest[size] == '_' || is_alphanumeric(code_at(rest, size)))) {
      size += character_bytes(rest[size]);
    }
    return size;
  }

  void read_symbol(std::string_view rest) {
    for (const std::string_view symbol : {"//", "**", "==", "!=", "<=", ">="}) {
      if (rest.starts_with(symbol)) {
        add(TokenKind::Symbol, symbol.size());
        return;
      }
    }
    const auto is_one_of = [&](std::string_view marks) { return marks.find(rest[0]) != kNowhere; };
    if (!is_one_of("+-*/%~<>=.:|,()[]{}")) {
      fail("the character '", rest.substr(0, character_bytes(rest[0])), "' cannot stand here");
    }
    open_brackets_ += is_one_of("([{") ? 1 : is_one_of(")]}") ? -1 : 0;
    add(TokenKind::Symbol, 1);
  }

  std::string_view source_;
  Place& at_;
  MeteredVector<Token> tokens_;
  int64_t open_brackets_ = 0;  // inside them, }} closes two dicts
};

}  // namespace

std::string with_plain_line_ends(std::string_view source) {
  std::string plain;
  for (size_t at = 0; at < source.size(); ++at) {
    if (!source.substr(at).starts_with("\r\n")) {
      plain += source[at] == '\r' ? '\n' : source[at];
    }
  }
  if (plain.ends_with('\n')) {
    plain.pop_back();
  }
  return plain;
}

MeteredVector<Token> tokens_of(std::string_view source, Place& place) {
  place = valid_bytes(source);
  if (place != source.size()) {
    fail("the template is not UTF-8");
  }
  place = 0;
  return Lexer(source, place).read();
}

}  // namespace tenon::models::jinja
