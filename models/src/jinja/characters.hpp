// Code points in valid UTF-8, and their classes as Python has them.
#pragma once

#include <string>

#include "text/unicode.hpp"

namespace tenon::models::jinja {

char32_t code_at(std::string_view characters, size_t start);
/// The start of the character that ends at `end`, or has the byte before it.
size_t previous_start(std::string_view characters, size_t end);
/// Fails for a surrogate, and past U+10FFFF.
std::string utf8_of(char32_t code);
/// In lower case, with zeros before it up to `digits`.
std::string hexadecimal(char32_t code, size_t digits);

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_letter(char32_t code);
bool is_decimal(char32_t code);
/// Decimals, and digits that are raised, lowered or in a circle.
bool is_digit(char32_t code);
bool is_numeric(char32_t code);
bool is_alphanumeric(char32_t code);
bool is_printable(char32_t code);
bool is_upper(char32_t code);
bool is_lower(char32_t code);
bool is_cased(char32_t code);

/// A character may become several, as ß becomes SS.
std::string upper_of(char32_t code);
std::string lower_of(char32_t code);
std::string title_of(char32_t code);
std::string folded(char32_t code);

}  // namespace tenon::models::jinja
