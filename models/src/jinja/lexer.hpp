// From a template's source to tokens, with Jinja's trim_blocks and lstrip_blocks.
#pragma once

#include "jinja/value.hpp"

namespace tenon::models::jinja {

/// A byte's offset in the source.
using Place = size_t;

enum class TokenKind : uint8_t {
  Data,  // text between tags
  OutputStart,
  OutputEnd,
  TagStart,
  TagEnd,
  Name,
  Literal,
  Symbol,
  End
};

struct Token {
  TokenKind kind;
  Place place;
  std::string_view spelling;
  Value value{};  // of data or a literal
};

/// Each line end becomes \n, and one at the very end is dropped.
std::string with_plain_line_ends(std::string_view source);

/// The tokens point into `source`. After a failure, `place` is where it happened.
MeteredVector<Token> tokens_of(std::string_view source, Place& place);

}  // namespace tenon::models::jinja
