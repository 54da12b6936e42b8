#include "runner/html.hpp"

#include "tenon/sdk/error.hpp"

namespace tenon::conformance {

Html::Html(const std::string& words) {
  for (const char each : words) {
    if (each == '<' || each == '>' || each == '&') {
      markup_ += sdk::text("&#", int{each}, ";");
    } else if (std::iscntrl(static_cast<unsigned char>(each)) != 0 && each != '\n' &&
               each != '\t') {
      markup_ += "\uFFFD";
    } else {
      markup_ += each;
    }
  }
}

Html Html::element(std::string_view opening, std::initializer_list<Html> children) {
  Html made;
  made.markup_ = sdk::text("<", opening, ">");
  for (const Html& child : children) {
    made += child;
  }
  made.markup_ += sdk::text("</", opening.substr(0, opening.find(' ')), ">");
  return made;
}

Html& Html::operator+=(const Html& more) {
  markup_ += more.markup_;
  return *this;
}

std::string word(const Json& object, const char* name) {
  const Json& member = object.at(name);
  return member.is_string() ? member.get<std::string>() : member.dump();
}

}  // namespace tenon::conformance
