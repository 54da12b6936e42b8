// JSON that is written as it grows. A response is mostly its tokens, so each is written once, when
// it comes, and no long response holds up the other streams at its end.
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>

namespace tenon::host {

class JsonText {
 public:
  using Member = std::pair<std::string_view, JsonText>;

  JsonText(std::nullptr_t = nullptr) : text_("null") {}
  JsonText(std::same_as<bool> auto flag) : text_(flag ? "true" : "false") {}
  template <std::integral Number>
    requires(!std::same_as<Number, bool>)
  JsonText(Number number) : text_(std::to_string(number)) {}
  /// It must be finite.
  JsonText(float number);
  /// What is not UTF-8 becomes U+FFFD.
  JsonText(std::string_view characters);
  JsonText(const std::string& characters) : JsonText(std::string_view(characters)) {}
  JsonText(const char* characters) : JsonText(std::string_view(characters)) {}

  /// Takes text that is JSON already.
  static JsonText raw(std::string json);
  /// Keys are written as they are.
  static JsonText object(std::initializer_list<Member> members = {});
  static JsonText list() { return raw("[]"); }

  JsonText& set(std::string_view key, const JsonText& value);
  /// For a key that may hold any characters.
  JsonText& set_quoting(std::string_view key, const JsonText& value);
  JsonText& push(const JsonText& element);
  JsonText& extend(const JsonText& elements);

  /// Whether a list or an object has nothing in it.
  bool is_empty() const { return text_.size() == 2; }
  const std::string& text() const { return text_; }
  std::string release() && { return std::move(text_); }

 private:
  /// Takes off the closing bracket, and adds a comma if one is due.
  void reopen();

  std::string text_;
};

/// A server-sent event. JSON has no line breaks, so no text can end the event or start another.
inline std::string event_of(const JsonText& data) { return "data: " + data.text() + "\n\n"; }

}  // namespace tenon::host
