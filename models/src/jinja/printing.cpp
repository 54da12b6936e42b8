#include "jinja/printing.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "jinja/strings.hpp"

namespace tenon::models::jinja {
namespace {

/// Empty for a character that stands for itself.
std::string python_escape(char32_t code, char quote) {
  if (code == '\\' || code == static_cast<char32_t>(quote)) {
    return {'\\', static_cast<char>(code)};
  }
  if (code == '\n' || code == '\r' || code == '\t') {
    return code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
  }
  if (is_printable(code)) {
    return "";
  }
  return code <= 0xff     ? "\\x" + hexadecimal(code, 2)
         : code <= 0xffff ? "\\u" + hexadecimal(code, 4)
                          : "\\U" + hexadecimal(code, 8);
}

void represent_text(const Text& text, Text& output) {
  const auto has = [&](char mark) { return text.view().find(mark) != kNowhere; };
  const std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
  output.append(quote);
  text.each_character([&](char32_t code, size_t start, size_t bytes) {
    const std::string escape = python_escape(code, quote[0]);
    output.append(escape.empty() ? text.view().substr(start, bytes) : escape, text.origin(start));
  });
  output.append(quote);
}

void represent(const Value& value, Text& output);

void represent_elements(const List& elements, std::string_view open, std::string_view close,
                        Text& output) {
  output.append(open);
  for (const Value& element : elements) {
    represent(element, output.append(&element == elements.data() ? "" : ", "));
  }
  output.append(close);
}

void represent_entries(const Dict& dict, Text& output) {
  output.append("{");
  for (const Dict::Entry& entry : dict.entries()) {
    represent(entry.key, output.append(&entry == dict.entries().data() ? "" : ", "));
    represent(entry.value, output.append(": "));
  }
  output.append("}");
}

void represent(const Value& value, Text& output) {
  Budget::descend();
  switch (value.kind()) {
    case Kind::Undefined:
      output.append("Undefined");
      break;
    case Kind::None:
      output.append("None");
      break;
    case Kind::Boolean:
      output.append(value.holds() ? "True" : "False");
      break;
    case Kind::Integer:
      output.append(std::to_string(value.integer()), value.origin());
      break;
    case Kind::Float:
      output.append(value.digits() != nullptr ? *value.digits()
                                              : Text(float_text(value.real()), value.origin()));
      break;
    case Kind::String:
      represent_text(value.text(), output.append(value.is_markup() ? "Markup(" : ""));
      output.append(value.is_markup() ? ")" : "");
      break;
    case Kind::List:
      represent_elements(value.elements(), "[", "]", output);
      break;
    case Kind::Tuple:
      represent_elements(value.elements(), "(", value.elements().size() == 1 ? ",)" : ")", output);
      break;
    case Kind::Keys:
      represent_elements(value.elements(), "dict_keys([", "])", output);
      break;
    case Kind::Values:
      represent_elements(value.elements(), "dict_values([", "])", output);
      break;
    case Kind::Items:
      represent_elements(value.elements(), "dict_items([", "])", output);
      break;
    case Kind::Dict:
      represent_entries(value.dict(), output);
      break;
    case Kind::Namespace:
      represent_entries(value.members(), output.append("<Namespace "));
      output.append(">");
      break;
    // Python prints these two with their addresses, which no template can mean.
    case Kind::Function:
      output.append("<built-in method>");
      break;
    case Kind::Generator:
      output.append("<generator object>");
      break;
    default:
      fail(value.description(), " cannot be printed");
  }
}

}  // namespace

void print(const Value& value, Text& output) {
  if (value.is(Kind::String)) {
    output.append(value.text());
  } else if (!value.is(Kind::Undefined)) {
    represent(value, output);
  }
}

Value as_string(const Value& value) {
  if (value.is(Kind::String)) {
    return value;
  }
  Text printed;
  print(value, printed);
  return printed;
}

Value as_markup(const Value& value) {
  return value.is_markup() ? value : Value(escaped(as_string(value).text())).marked();
}

Text representation(const Value& value) {
  Text output;
  represent(value, output);
  return output;
}

std::string float_text(double real) {
  if (std::isnan(real)) {
    return "nan";
  }
  const bool plain = real == 0 || (std::abs(real) >= 1e-4 && std::abs(real) < 1e16);
  std::array<char, 32> buffer{};
  const auto form = plain ? std::chars_format::fixed : std::chars_format::scientific;
  const std::string digits(buffer.data(),
                           std::to_chars(buffer.begin(), buffer.end(), real, form).ptr);
  return plain && digits.find('.') == kNowhere ? digits + ".0" : digits;
}

}  // namespace tenon::models::jinja
