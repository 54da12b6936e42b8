#include "server/json_text.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "commands/output.hpp"

namespace tenon::host {

JsonText::JsonText(float number) {
  std::array<char, 32> digits{};
  text_.assign(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

JsonText::JsonText(std::string_view characters) {
  const auto is_plain = [](unsigned char each) {
    return each >= ' ' && each <= '~' && each != '"' && each != '\\';
  };
  if (std::ranges::all_of(characters, is_plain)) {
    text_.append(1, '"').append(characters).append(1, '"');
    return;
  }
  // Some clients split a stream at each of Unicode's line breaks, so all but ASCII is escaped.
  text_ = Json(characters).dump(-1, ' ', true, Json::error_handler_t::replace);
}

JsonText JsonText::raw(std::string json) {
  JsonText made;
  made.text_ = std::move(json);
  return made;
}

JsonText JsonText::object(std::initializer_list<Member> members) {
  JsonText made = raw("{}");
  for (const auto& [key, value] : members) {
    made.set(key, value);
  }
  return made;
}

void JsonText::reopen() {
  if (is_empty()) {
    text_.pop_back();
  } else {
    text_.back() = ',';
  }
}

JsonText& JsonText::set(std::string_view key, const JsonText& value) {
  reopen();
  text_.append(1, '"').append(key).append("\":").append(value.text_).append(1, '}');
  return *this;
}

JsonText& JsonText::set_quoting(std::string_view key, const JsonText& value) {
  const std::string quoted = JsonText(key).text_;
  return set(std::string_view(quoted).substr(1, quoted.size() - 2), value);
}

JsonText& JsonText::extend(const JsonText& elements) {
  if (!elements.is_empty()) {
    reopen();
    text_.append(elements.text_, 1);
  }
  return *this;
}

JsonText& JsonText::push(const JsonText& element) {
  reopen();
  text_.append(element.text_).append(1, ']');
  return *this;
}

}  // namespace tenon::host
