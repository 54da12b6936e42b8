#include "chat/ordered_json.hpp"

#include "chat/json_strings.hpp"
#include "error.hpp"

namespace tenon::models {
namespace {

/// To copy or print a value recurses, and an ordered object finds a member by linear search.
void require_bounded_nesting(std::string_view json, const std::string& what) {
  constexpr size_t kMostLevels = 128;
  constexpr size_t kMostMembers = 1 << 16;
  std::vector<size_t> members;  // of each object or array that is open
  for (size_t at = 0; at < json.size(); ++at) {
    const char each = json[at];
    if (each == '"') {
      at = closing_quote(json, at);
    } else if (each == '{' || each == '[') {
      members.push_back(0);
      require(members.size() <= kMostLevels, what, " is past the limit of ", kMostLevels,
              " levels of nested JSON");
    } else if (!members.empty() && (each == '}' || each == ']')) {
      members.pop_back();
    } else if (!members.empty() && each == ':') {
      require(++members.back() <= kMostMembers, what, " is past the limit of ", kMostMembers,
              " members in an object");
    }
  }
}

/// Without the library's code, and without the text that it quotes, which may be of any length.
std::string_view short_cause(const OrderedJson::exception& error) {
  constexpr size_t kMostBytes = 300;
  std::string_view cause = error.what();
  cause.remove_prefix(cause.find(']') + 2);
  return cause.substr(0, std::min(cause.find("; last read"), kMostBytes));
}

}  // namespace

OrderedJson parse_ordered(std::string_view json, const std::string& what) {
  require_bounded_nesting(json, what);
  // The parser would take a NUL for the end of its input.
  require(json.find('\0') == std::string_view::npos, what,
          " is not JSON: it has a NUL, which JSON writes as \\u0000");
  OrderedJson parsed;
  try {
    parsed = OrderedJson::parse(json);
  } catch (const OrderedJson::exception& error) {
    throw Error(TENON_INVALID_ARGUMENT, text(what, " is not JSON: ", short_cause(error)));
  }
  require(parsed.is_object(), what, " must be a JSON object, and its type is ", parsed.type_name());
  return parsed;
}

}  // namespace tenon::models
