#include "jinja/field.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "jinja/printing.hpp"
#include "jinja/strings.hpp"

namespace tenon::models::jinja {
namespace {

bool is_any(char type, std::string_view choices) { return choices.find(type) != kNowhere; }

Text aligned(const Text& text, const Field& field, char otherwise) {
  const char alignment = field.alignment != 0 ? field.alignment : otherwise;
  const auto length = static_cast<int64_t>(text.length());
  const int64_t room = std::max(field.width, length) - length;
  const int64_t left = alignment == '<' ? 0 : alignment == '^' ? room / 2 : room;
  return padded(padded(text, length + left, Side::Left, field.fill), field.width, Side::Right,
                field.fill);
}

std::string whole_digits(int64_t whole, char type) {
  const int base = type == 'b' ? 2 : type == 'o' ? 8 : is_any(type, "xX") ? 16 : 10;
  const uint64_t magnitude = whole < 0 ? -static_cast<uint64_t>(whole) : whole;
  std::array<char, 64> buffer{};
  return {buffer.data(), std::to_chars(buffer.begin(), buffer.end(), magnitude, base).ptr};
}

std::string real_digits(double magnitude, const Field& field) {
  constexpr int kMostPrecision = 400;
  if (field.precision > kMostPrecision) {
    fail("the precision is past the limit of ", std::to_string(kMostPrecision), " digits");
  }
  if (field.type == 0 && field.precision < 0) {
    return float_text(magnitude);
  }
  const auto form = is_any(field.type, "fF%")  ? std::chars_format::fixed
                    : is_any(field.type, "eE") ? std::chars_format::scientific
                                               : std::chars_format::general;
  const int precision = field.precision < 0 ? 6 : static_cast<int>(field.precision);
  const bool percent = field.type == '%';
  std::array<char, 2 * kMostPrecision> buffer{};
  char* end =
      std::to_chars(buffer.begin(), buffer.end(), magnitude * (percent ? 100 : 1), form, precision)
          .ptr;
  const std::string digits(buffer.data(), end);
  Budget::spend(digits.size());
  const bool looks_whole = field.type == 0 && digits.find_first_of(".en") == kNowhere;
  return digits + (percent ? "%" : looks_whole ? ".0" : "");
}

std::string grouped(std::string digits, char separator) {
  size_t at = std::min(digits.find_first_not_of("0123456789"), digits.size());
  while (separator != 0 && at > 3) {
    digits.insert(at -= 3, 1, separator);
  }
  return digits;
}

Text number_text(const Value& number, const Field& field) {
  const bool whole = is_any(field.type, "bdoxX") || (field.type == 0 && number.is_whole());
  if (!whole && field.type != 0 && !is_any(field.type, "eEfFgG%")) {
    fail("a number has no format '", std::string(1, field.type), "'");
  }
  const double real = number.real();
  const bool negative = std::signbit(real) && !std::isnan(real);
  std::string prefix = negative ? "-" : field.sign == '-' ? "" : std::string(1, field.sign);
  if (field.alternate && is_any(field.type, "boxX")) {
    prefix += {'0', field.type};
  }
  Text digits(grouped(whole ? whole_digits(number.integer(), field.type)
                            : real_digits(std::abs(real), field),
                      field.grouping),
              number.origin());
  if (whole) {
    digits = padded(digits, field.precision, Side::Left, Text("0"));
  }
  if (is_any(field.type, "XEFG")) {
    digits = upper_cased(digits);
  }
  if (field.alignment == '=') {
    digits = padded(digits, field.width - std::ssize(prefix), Side::Left, field.fill);
  }
  return aligned(Text(prefix, number.origin()).append(digits), field, '>');
}

}  // namespace

Text field_text(const Value& value, const Field& field) {
  if (field.type == 'c') {
    const auto code = static_cast<char32_t>(std::clamp<int64_t>(value.integer(), -1, INT32_MAX));
    return aligned(Text(utf8_of(code), value.origin()), field, '>');
  }
  if (value.is_number()) {
    return number_text(value, field);
  }
  const Text& text = value.text();
  if (field.type != 0 && field.type != 's') {
    fail("a string has no format '", std::string(1, field.type), "'");
  }
  return aligned(field.precision < 0 ? text : text.part(0, text.start_of(field.precision)), field,
                 '<');
}

std::optional<int64_t> take_count(std::string_view& rest) {
  uint32_t count = 0;
  const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), count);
  if (error != std::errc()) {
    return std::nullopt;
  }
  rest.remove_prefix(end - rest.data());
  return count;
}

char take_any(std::string_view& rest, std::string_view choices) {
  if (rest.empty() || !is_any(rest[0], choices)) {
    return 0;
  }
  const char taken = rest[0];
  rest.remove_prefix(1);
  return taken;
}

}  // namespace tenon::models::jinja
