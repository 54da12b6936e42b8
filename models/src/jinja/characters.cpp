#include "jinja/characters.hpp"

#include <utf8proc.h>

#include <array>
#include <charconv>

#include "jinja/failure.hpp"

namespace tenon::models::jinja {
namespace {

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return category >= first && category <= last;
}

std::u32string folded_codes(char32_t code) {
  std::array<int32_t, 4> codes{};
  const auto count = utf8proc_decompose_char(static_cast<int32_t>(code), codes.data(), codes.size(),
                                             UTF8PROC_CASEFOLD, nullptr);
  return count < 1 || count > std::ssize(codes)
             ? std::u32string(1, code)
             : std::u32string(codes.begin(), codes.begin() + count);
}

/// utf8proc maps one character to one. The lower-case letters that Unicode maps to several are
/// those that also fold to several.
std::string raised(char32_t code, int32_t (*first)(int32_t), int32_t (*others)(int32_t)) {
  std::u32string codes = is_lower(code) ? folded_codes(code) : U"";
  codes = codes.size() > 1 ? codes : std::u32string(1, code);
  std::string mapped;
  for (const char32_t each : codes) {
    mapped += utf8_of((mapped.empty() ? first : others)(static_cast<int32_t>(each)));
  }
  return mapped;
}

}  // namespace

char32_t code_at(std::string_view characters, size_t start) {
  const auto lead = static_cast<uint8_t>(characters[start]);
  const size_t bytes = character_bytes(characters[start]);
  char32_t code = bytes == 1 ? lead : lead & (0x7fU >> bytes);
  for (size_t i = 1; i < bytes; ++i) {
    code = code << 6U | (static_cast<uint8_t>(characters[start + i]) & 0x3fU);
  }
  return code;
}

size_t previous_start(std::string_view characters, size_t end) {
  size_t start = end - 1;
  while (start > 0 && (characters[start] & 0xc0) == 0x80) {
    --start;
  }
  return start;
}

std::string utf8_of(char32_t code) {
  if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) {
    fail("0x", hexadecimal(code, 4), " is no Unicode character");
  }
  std::array<uint8_t, 4> bytes{};
  const auto count = utf8proc_encode_char(static_cast<int32_t>(code), bytes.data());
  return {bytes.begin(), bytes.begin() + count};
}

std::string hexadecimal(char32_t code, size_t digits) {
  std::array<char, 8> buffer{};
  const std::string shortest(buffer.data(),
                             std::to_chars(buffer.begin(), buffer.end(), uint32_t{code}, 16).ptr);
  return std::string(digits - std::min(digits, shortest.size()), '0') + shortest;
}

bool is_space(char32_t code) {
  return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ') || code == 0x85 ||
         (code > 0x85 && in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP));
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

bool is_letter(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_decimal(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND);
}

bool is_digit(char32_t code) {
  if (is_decimal(code) || !is_numeric(code)) {
    return is_decimal(code);
  }
  const std::string plain = normalize(utf8_of(code), "NFKC");
  return plain.size() == 1 && is_decimal(plain[0]);
}

bool is_numeric(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_alphanumeric(char32_t code) { return is_letter(code) || is_numeric(code); }

bool is_printable(char32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_upper(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LU);
}

bool is_lower(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LL);
}

bool is_cased(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT);
}

std::string upper_of(char32_t code) { return raised(code, utf8proc_toupper, utf8proc_toupper); }

std::string lower_of(char32_t code) {
  constexpr char32_t kDottedI = 0x130;
  return code == kDottedI ? "i\u0307" : utf8_of(utf8proc_tolower(static_cast<int32_t>(code)));
}

std::string title_of(char32_t code) { return raised(code, utf8proc_totitle, utf8proc_tolower); }

std::string folded(char32_t code) {
  std::string characters;
  for (const char32_t each : folded_codes(code)) {
    characters += utf8_of(each);
  }
  return characters;
}

}  // namespace tenon::models::jinja
