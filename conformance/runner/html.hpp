// Pieces of HTML. Text becomes one only by being escaped, so a plugin's words cannot be markup.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace tenon::conformance {

class Html {
 public:
  Html() = default;
  /// From UTF-8.
  Html(const std::string& words);                        // NOLINT(google-explicit-constructor)
  Html(const char* words) : Html(std::string(words)) {}  // NOLINT(google-explicit-constructor)

  /// `opening` is an element's name and any attributes, and holds nothing of a plugin's.
  static Html element(std::string_view opening, std::initializer_list<Html> children);

  Html& operator+=(const Html& more);
  const std::string& markup() const { return markup_; }

 private:
  std::string markup_;
};

template <class... Children>
Html tag(std::string_view opening, const Children&... children) {
  return Html::element(opening, {Html(children)...});
}

using Json = nlohmann::ordered_json;

/// A member of an object as text, whether it is a string or a number.
std::string word(const Json& object, const char* name);

/// The part of the page that gives the speed, from the JSON report.
Html speed_section(const Json& report);

}  // namespace tenon::conformance
