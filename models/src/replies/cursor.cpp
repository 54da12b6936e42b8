#include "replies/cursor.hpp"

#include <utility>

#include "chat/json_strings.hpp"

namespace tenon::models {
namespace {

struct Extent {
  size_t bytes = 0;  // none if it is not closed
  bool too_deep = false;
};

/// Of the first object or array.
Extent json_extent(std::string_view json) {
  int depth = 0;
  for (size_t at = 0; at < json.size(); ++at) {
    const char each = json[at];
    if (each == '"') {
      at = closing_quote(json, at);
    } else if ((each == '{' || each == '[') && ++depth > kMostCallLevels) {
      return {.too_deep = true};
    } else if ((each == '}' || each == ']') && --depth == 0) {
      return {.bytes = at + 1};
    }
  }
  return {};
}

}  // namespace

void Cursor::skip_space() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
}

bool Cursor::sees(std::string_view markers) {
  skip_space();
  const std::string wanted = format_->marked(markers);
  starved_ |= rest_.size() < wanted.size() && wanted.starts_with(rest_);
  return rest_.starts_with(wanted);
}

bool Cursor::take(std::string_view markers) {
  const bool seen = sees(markers);
  rest_.remove_prefix(seen ? format_->marked(markers).size() : 0);
  return seen;
}

std::optional<OrderedJson> Cursor::json() {
  if (!sees("{") && !sees("[")) {
    return std::nullopt;
  }
  const Extent extent = json_extent(rest_);
  starved_ |= extent.bytes == 0 && !extent.too_deep;
  std::optional<OrderedJson> value = parse_value(rest_.substr(0, extent.bytes));
  rest_.remove_prefix(value ? extent.bytes : 0);
  return value;
}

std::optional<OrderedJson> Cursor::json_before(std::string_view markers, unsigned types) {
  const std::string_view start = rest_;
  std::optional<OrderedJson> value = (types & ~unsigned{kScalarTypes}) != 0 ? json() : std::nullopt;
  if (value && (type_of(*value) & types) != 0 && take(markers)) {
    return value;
  }
  rest_ = start;
  return std::nullopt;
}

std::optional<std::string> Cursor::word(std::string_view ends) {
  skip_space();
  const size_t end = rest_.find_first_of(ends);
  starved_ |= end == std::string_view::npos;
  if (end == 0 || end == std::string_view::npos) {
    return std::nullopt;
  }
  return unmarked(std::exchange(rest_, rest_.substr(end)).substr(0, end));
}

std::optional<std::string> Cursor::until(std::string_view markers) {
  const std::string wanted = format_->marked(markers);
  const size_t end = rest_.find(wanted);
  if (end == std::string_view::npos) {
    starved_ = true;
    return std::nullopt;
  }
  return unmarked(std::exchange(rest_, rest_.substr(end + wanted.size())).substr(0, end));
}

std::optional<OrderedJson> parse_value(std::string_view written) {
  if (written == "True" || written == "False") {
    return OrderedJson(written == "True");
  }
  if (written == "None") {
    return OrderedJson();
  }
  // The parser would take a NUL for the end of its input.
  if (json_extent(written).too_deep || written.find('\0') != std::string_view::npos) {
    return std::nullopt;
  }
  OrderedJson value = OrderedJson::parse(written, nullptr, false);
  if (value.is_discarded()) {
    return std::nullopt;
  }
  return std::optional<OrderedJson>(std::in_place, std::move(value));
}

}  // namespace tenon::models
