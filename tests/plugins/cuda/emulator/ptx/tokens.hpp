// PTX text as a sequence of words and punctuation marks.
#pragma once

#include <string_view>

namespace tenon::emulator {

/// An opcode with its modifiers is one token, as is `%tid.x`. Each directive is a token of its own,
/// even in `.reg.b32`. The token at the end of the text is empty.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { next(); }

  std::string_view peek() const { return token_; }
  int line() const { return line_; }

  std::string_view next();
  /// Moves past the next token if it is this one.
  bool take(std::string_view token);
  void expect(std::string_view token);
  void skip_line();
  [[noreturn]] void reject(std::string_view reason) const;

 private:
  void skip_space();
  size_t token_length() const;

  std::string_view rest_;
  std::string_view token_ = " ";
  int line_ = 1;
};

}  // namespace tenon::emulator
