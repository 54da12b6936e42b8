#include "replies/python_values.hpp"

#include <algorithm>
#include <array>

namespace tenon::models {
namespace {

/// It knows JSON's escapes and \'. Any other backslash stays, as in Python.
OrderedJson unescaped(std::string_view written) {
  constexpr std::string_view kEscapes = "\"\\/bfnrtu";
  std::string json = "\"";
  for (size_t at = 0; at < written.size(); ++at) {
    const char each = written[at];
    const char next = at + 1 < written.size() ? written[at + 1] : ' ';
    if (each == '\\' && next == '\'') {
      json += written[++at];
    } else if (each == '\\' && kEscapes.find(next) != std::string_view::npos) {
      json += written.substr(at++, 2);
    } else if (each == '\\' || each == '"' || static_cast<unsigned char>(each) < ' ') {
      const std::string quoted = OrderedJson(std::string(1, each)).dump();
      json += quoted.substr(1, quoted.size() - 2);
    } else {
      json += each;
    }
  }
  return parse_value(json + '"').value_or(OrderedJson(written));
}

bool escapes_next(std::string_view written) {
  const size_t backslashes = written.size() - (written.find_last_not_of('\\') + 1);
  return backslashes % 2 == 1;
}

bool sees_end_of_value(Cursor ahead) {
  constexpr std::array kEnds{",", ")", "]", "}", ":"};
  return std::ranges::any_of(kEnds, [&](const char* end) { return ahead.sees(end); });
}

/// Templates escape no quote, so one ends the string only where a value can end.
bool read_string(Cursor& cursor, std::string_view quote, OrderedJson& value) {
  std::string written;
  while (const std::optional<std::string> part = cursor.until(quote)) {
    written += *part;
    if (!escapes_next(*part) && sees_end_of_value(cursor)) {
      value = unescaped(written);
      return true;
    }
    written += quote;
  }
  return false;
}

/// Reads items with commas between them, and then the closing bracket.
template <class ReadItem>
bool read_items(Cursor& cursor, std::string_view close, const ReadItem& read_item) {
  while (!cursor.take(close)) {
    if (!read_item() || !(cursor.take(",") || cursor.sees(close))) {
      return false;
    }
  }
  return true;
}

bool read_value(Cursor& cursor, int depth, OrderedJson& value) {
  for (const std::string_view quote : {"'", "\""}) {
    if (cursor.take(quote)) {
      return read_string(cursor, quote, value);
    }
  }
  if (depth < kMostCallLevels && cursor.take("[")) {
    value = OrderedJson::array();
    return read_items(cursor, "]",
                      [&] { return read_value(cursor, depth + 1, value.emplace_back()); });
  }
  if (depth < kMostCallLevels && cursor.take("{")) {
    value = OrderedJson::object();
    return read_items(cursor, "}", [&] {
      OrderedJson key;
      return read_value(cursor, depth + 1, key) && key.is_string() && cursor.take(":") &&
             read_value(cursor, depth + 1, value[key.get<std::string>()]);
    });
  }
  const std::optional<OrderedJson> scalar = parse_value(cursor.word(",)]} \t\r\n").value_or(""));
  value = scalar.value_or(nullptr);
  return scalar.has_value();
}

}  // namespace

bool read_python_arguments(Cursor& cursor, OrderedJson& arguments) {
  arguments = OrderedJson::object();
  const auto read_argument = [&] {
    const std::optional<std::string> key = cursor.word(kKeywordEnds);
    return key && cursor.take("=") && read_value(cursor, 1, arguments[*key]);
  };
  return cursor.take("(") && read_items(cursor, ")", read_argument);
}

}  // namespace tenon::models
