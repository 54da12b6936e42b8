#include "jinja/numbers.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace tenon::models::jinja {
namespace {

struct SignedDigits {
  bool negative;
  std::string digits;  // in lower case, without the underscores that stand between two of them
};

SignedDigits without_sign(std::string_view written) {
  Budget::spend(written.size() / 4);
  written = trim_end(trim_start(written));
  SignedDigits number{written.starts_with('-'), ""};
  written.remove_prefix(number.negative || written.starts_with('+') ? 1 : 0);
  const auto is_digit_at = [&](size_t at) {
    return at < written.size() && static_cast<uint8_t>(written[at]) < 0x80 &&
           is_alphanumeric(written[at]);
  };
  for (size_t at = 0; at < written.size(); ++at) {
    const char each = written[at];
    if (each != '_' || !is_digit_at(at - 1) || !is_digit_at(at + 1)) {
      number.digits += each >= 'A' && each <= 'Z' ? static_cast<char>(each - 'A' + 'a') : each;
    }
  }
  return number;
}

double rounded_real(double real, int64_t places) {
  constexpr int kMostPlaces = 330;  // no double has a digit that counts beyond
  if (!std::isfinite(real) || places > kMostPlaces) {
    return real;
  }
  if (places < 0) {
    const double unit = std::pow(10.0, -static_cast<double>(places));
    return std::isinf(unit) ? 0 * real : std::nearbyint(real / unit) * unit;
  }
  std::array<char, 2 * kMostPlaces> buffer{};
  const char* end = std::to_chars(buffer.begin(), buffer.end(), real, std::chars_format::fixed,
                                  static_cast<int>(places))
                        .ptr;
  Budget::spend(end - buffer.data());
  std::from_chars(buffer.data(), end, real);
  return real;
}

}  // namespace

std::optional<int64_t> parse_integer(std::string_view digits, int64_t base) {
  auto [negative, rest] = without_sign(digits);
  for (const auto& [prefix, its_base] : {std::pair("0b", 2), {"0o", 8}, {"0x", 16}}) {
    if ((base == 0 || base == its_base) && rest.starts_with(prefix)) {
      rest.erase(0, 2);
      base = its_base;
    }
  }
  base = base == 0 ? 10 : base;
  if (base < 2 || base > 36 || rest.empty() || rest.starts_with('-')) {
    return std::nullopt;
  }
  int64_t magnitude = 0;
  const auto [end, error] =
      std::from_chars(rest.data(), rest.data() + rest.size(), magnitude, static_cast<int>(base));
  if (end != rest.data() + rest.size()) {
    return std::nullopt;
  }
  if (error != std::errc()) {
    fail("an integer is past 64 bits");
  }
  return negative ? -magnitude : magnitude;
}

std::optional<double> parse_float(std::string_view digits) {
  const auto [negative, rest] = without_sign(digits);
  double magnitude = 0;
  const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), magnitude);
  if (rest.empty() || rest.starts_with('-') || rest.ends_with(')') ||
      end != rest.data() + rest.size()) {
    return std::nullopt;
  }
  if (error == std::errc::result_out_of_range) {
    magnitude = rest.find("e-") != kNowhere ? 0 : HUGE_VAL;
  }
  return negative ? -magnitude : magnitude;
}

Value truncated(const Value& number) {
  if (!number.is_whole() && !(std::abs(number.real()) < 0x1p63)) {
    fail("the float is no integer of 64 bits");
  }
  const Value whole = number.is_whole() ? number.integer() : static_cast<int64_t>(number.real());
  return whole.with_origin(number.origin());
}

Value rounded(const Value& number, int64_t places) {
  if (number.is_whole() && places >= 0) {
    return truncated(number);
  }
  const Value real = Value(rounded_real(number.real(), places)).with_origin(number.origin());
  return number.is_whole() ? truncated(real) : real;
}

}  // namespace tenon::models::jinja
