// The parsers' position in a template's tokens.
#pragma once

#include "jinja/lexer.hpp"

namespace tenon::models::jinja {

class TokenStream {
 public:
  /// `place` follows the next token, so that a failure has it.
  TokenStream(std::string_view source, Place& place)
      : tokens_(tokens_of(source, place)), place_(place) {
    place_ = next().place;
  }

  const Token& next(size_t ahead = 0) const {
    return tokens_[std::min(index_ + ahead, tokens_.size() - 1)];
  }
  bool at(TokenKind kind) const { return next().kind == kind; }
  /// Whether that name or symbol follows.
  bool at(std::string_view word, size_t ahead = 0) const {
    const Token& token = next(ahead);
    return (token.kind == TokenKind::Name || token.kind == TokenKind::Symbol) &&
           token.spelling == word;
  }

  const Token& take() {
    const Token& taken = next();
    ++index_;
    place_ = next().place;
    return taken;
  }
  bool take_if(std::string_view word) {
    const bool found = at(word);
    if (found) {
      take();
    }
    return found;
  }
  void expect(std::string_view word) {
    if (!take_if(word)) {
      fail_expecting("'" + std::string(word) + "'");
    }
  }
  const Token& expect(TokenKind kind, std::string_view what) {
    if (!at(kind)) {
      fail_expecting(what);
    }
    return take();
  }

  [[noreturn]] void fail_expecting(std::string_view what) const {
    if (at(TokenKind::End)) {
      fail("the template ends where ", what, " must stand");
    }
    fail("'", next().spelling, "' stands where ", what, " must");
  }
  template <class... Parts>
  [[noreturn]] void fail_at(Place place, const Parts&... cause) {
    place_ = place;
    fail(cause...);
  }

 private:
  MeteredVector<Token> tokens_;
  Place& place_;
  size_t index_ = 0;
};

}  // namespace tenon::models::jinja
