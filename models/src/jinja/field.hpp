// One value in a formatted string.
#pragma once

#include "jinja/value.hpp"

namespace tenon::models::jinja {

/// The parts of Python's format specification.
struct Field {
  Text fill{" "};
  char alignment = 0;  // < > ^, or = to fill behind the sign; 0: numbers right and text left
  char sign = '-';     // + or a space also marks positive numbers
  bool alternate = false;
  int64_t width = 0;
  char grouping = 0;  // , or _
  int64_t precision = -1;
  char type = 0;
};

Text field_text(const Value& value, const Field& field);

/// Takes the number at the start of `rest`, if there is one.
std::optional<int64_t> take_count(std::string_view& rest);
/// Takes the first character of `rest` if it is one of `choices`, and else returns 0.
char take_any(std::string_view& rest, std::string_view choices);

}  // namespace tenon::models::jinja
