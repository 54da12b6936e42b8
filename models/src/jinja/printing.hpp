// Values as text. An escape has the origin of the character that it stands for; quotes, commas and
// brackets are the template's.
#pragma once

#include "jinja/value.hpp"

namespace tenon::models::jinja {

/// Python's str.
void print(const Value& value, Text& output);
Value as_string(const Value& value);
/// Escaped for HTML, unless it is markup already.
Value as_markup(const Value& value);
/// Python's repr.
Text representation(const Value& value);
/// The fewest digits that give the same double.
std::string float_text(double real);

/// The settings of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<Text> indent;
  Text item_separator{", "};
  Text key_separator{": "};
  bool sort_keys = false;
};
Text json_text(const Value& value, const JsonStyle& style);

}  // namespace tenon::models::jinja
