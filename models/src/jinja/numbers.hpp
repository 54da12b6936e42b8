// Reading and rounding numbers as Python does.
#pragma once

#include "jinja/value.hpp"

namespace tenon::models::jinja {

/// int(digits, base) and float(digits), or nothing where those raise ValueError. With the base 0
/// a prefix such as 0x chooses it.
std::optional<int64_t> parse_integer(std::string_view digits, int64_t base);
std::optional<double> parse_float(std::string_view digits);

/// int(number)
Value truncated(const Value& number);
/// round(number, places), where a tie goes to the even neighbour.
Value rounded(const Value& number, int64_t places);

}  // namespace tenon::models::jinja
