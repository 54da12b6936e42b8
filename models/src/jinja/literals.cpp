#include "jinja/literals.hpp"

#include <charconv>

#include "jinja/field.hpp"
#include "jinja/numbers.hpp"

namespace tenon::models::jinja {
namespace {

/// Takes at most `most` digits, and at least `least`.
std::string take_coded_character(std::string_view& rest, size_t least, size_t most, int base) {
  const std::string_view digits = rest.substr(0, most);
  uint32_t code = 0;
  const size_t size =
      std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr - digits.data();
  if (size < least) {
    fail("an escape in the string has too few digits");
  }
  rest.remove_prefix(size);
  return utf8_of(code);
}

/// Takes what follows a backslash. Python keeps a backslash that starts no escape.
std::string take_escape(std::string_view& rest) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  if (const char letter = take_any(rest, kLetters)) {
    return {"\\'\"\a\b\f\n\r\t\v"[kLetters.find(letter)]};
  }
  if (const char letter = take_any(rest, "xuU")) {
    const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
    return take_coded_character(rest, digits, digits, 16);
  }
  if (!rest.empty() && rest[0] >= '0' && rest[0] <= '7') {
    return take_coded_character(rest, 1, 3, 8);
  }
  if (rest.starts_with('N')) {
    fail("a character cannot be given by its name: use \\u");
  }
  return take_any(rest, "\n") != 0 ? "" : "\\";
}

/// The end of a run of digits, between which single underscores may stand.
size_t after_digits(std::string_view source, size_t at, std::string_view digits = "0123456789") {
  const auto has_digit = [&](size_t place) {
    return place < source.size() && digits.find(source[place]) != kNowhere;
  };
  const size_t start = at;
  while (has_digit(at) || (at > start && has_digit(at + 1) && source[at] == '_')) {
    ++at;
  }
  return at;
}

/// The end of a fraction and an exponent, each of which may be absent.
size_t after_float_parts(std::string_view source, size_t at) {
  for (const std::string_view marks : {".", "eE"}) {
    std::string_view rest = source.substr(at);
    if (take_any(rest, marks) != 0) {
      take_any(rest, marks == "." ? "" : "+-");
      const size_t digits = after_digits(rest, 0);
      at = digits > 0 ? source.size() - rest.size() + digits : at;
    }
  }
  return at;
}

}  // namespace

Literal string_literal(std::string_view source) {
  std::string characters;
  std::string_view rest = source.substr(1);
  while (take_any(rest, source.substr(0, 1)) == 0) {
    if (rest.empty()) {
      fail("the string has no end");
    }
    const char next = rest[0];
    rest.remove_prefix(1);
    characters += next == '\\' ? take_escape(rest) : std::string(1, next);
  }
  return {Text(characters), source.size() - rest.size()};
}

Literal number_literal(std::string_view source, bool may_be_float) {
  size_t size = after_digits(source, 0);
  if (const size_t end = after_float_parts(source, size); may_be_float && end > size) {
    return {parse_float(source.substr(0, end)).value_or(0), end};
  }
  if (source[0] == '0') {
    std::string_view rest = source.substr(1);
    size = take_any(rest, "bBoOxX") != 0 ? after_digits(source, 2, "0123456789abcdefABCDEF")
                                         : after_digits(source, 0, "0");
  }
  const std::optional<int64_t> whole = parse_integer(source.substr(0, size), 0);
  if (!whole) {
    fail("'", source.substr(0, size), "' is no number");
  }
  return {*whole, size};
}

}  // namespace tenon::models::jinja
