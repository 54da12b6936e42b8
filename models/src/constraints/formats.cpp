#include "constraints/formats.hpp"

#include <map>

#include "constraints/budget.hpp"

namespace tenon::models::constraints {
namespace {

std::string date_pattern() {
  const std::string fourth = "[2468][048]|[13579][26]";
  return text(R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30))",
              R"(|(0[13578]|1[02])-31)|([1-9]\d(0[48]|)", fourth, ")|(", fourth, ")00)-02-29)");
}

std::string duration_pattern() {
  const std::string time = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
  return text(R"(P(\d+W|)", time, R"(|(\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)()", time, ")?)");
}

/// Eight groups, or at most seven around a double colon.
std::string ipv6_pattern() {
  const auto groups = [](int least, int most) {
    const std::string group = "[0-9a-fA-F]{1,4}";
    return text(group, "(:", group, "){", least - 1, ",", most - 1, "}");
  };
  std::string pattern = groups(8, 8);
  for (int before = 0; before <= 7; ++before) {
    pattern += text("|", before > 0 ? groups(before, before) : "",
                    "::", before < 7 ? "(" + groups(1, 7 - before) + ")?" : "");
  }
  return pattern;
}

std::map<std::string, std::string, std::less<>> format_patterns() {
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = text(clock, R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])", clock, ")");
  const std::string label = "[A-Za-z0-9]+(-[A-Za-z0-9]+)*";
  const std::string email = text(R"([\w+-]+(\.[\w+-]+)*@)", label, "(\\.", label, ")+");
  const std::string short_label = "[A-Za-z](-?[A-Za-z0-9]){0,15}";
  const std::string hostname = text(short_label, "(\\.", short_label, "){0,6}");
  const std::string byte = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string plain = R"([\w.~!$&'()*+,;=-]|%[0-9A-Fa-f]{2})";
  const std::string segment = text("(", plain, "|[:@])");
  const std::string path = text("(/", segment, "*)*");
  const std::string tail = text("(\\?(", segment, "|[/?])*)?(#(", segment, "|[/?])*)?");
  const std::string uri = text("[A-Za-z][A-Za-z0-9+.-]*:(//(", plain, ")+(:\\d{1,5})?", path, "|/?",
                               segment, "+", path, ")", tail);
  const std::string reference = text(uri, "|/?((", plain, ")+", path, ")?", tail);
  const std::string pointer = "(/([^~/]|~[01])*)*";
  return {{"date", date_pattern()},
          {"time", time},
          {"date-time", date_pattern() + "T" + time},
          {"duration", duration_pattern()},
          {"email", email},
          {"idn-email", email},
          {"hostname", hostname},
          {"idn-hostname", hostname},
          {"ipv4", text(byte, "(\\.", byte, "){3}")},
          {"ipv6", ipv6_pattern()},
          {"uuid", "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"},
          {"uri", uri},
          {"iri", uri},
          {"uri-reference", reference},
          {"iri-reference", reference},
          {"json-pointer", pointer},
          {"relative-json-pointer", "(0|[1-9]\\d*)(#|" + pointer + ")"}};
}

}  // namespace

std::optional<std::string> format_pattern(std::string_view format) {
  if (format == "regex" || format == "uri-template") {
    throw Unenforceable(text("the format ", format, " cannot be enforced"));
  }
  static const auto kPatterns = format_patterns();
  const auto found = kPatterns.find(format);
  return found == kPatterns.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace tenon::models::constraints
