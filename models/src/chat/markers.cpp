#include "chat/markers.hpp"

namespace tenon::models {

Tokens added_tokens_in(const Tokenizer& tokenizer, std::string_view characters) {
  Tokens found;
  const auto note = [&](std::string_view, int32_t token) {
    if (token != kNoToken) {
      found.push_back(token);
    }
  };
  tokenizer.added.split(characters, [&](std::string_view part, int32_t token) {
    note(part, token);
    if (token == kNoToken && !tokenizer.added_normalized.empty()) {
      tokenizer.added_normalized.split(tokenizer.normalized(part), note);
    }
  });
  return found;
}

bool looks_like_marker(std::string_view spelling) {
  if (valid_bytes(spelling) != spelling.size()) {
    return false;
  }
  size_t characters = 0;
  bool has_mark = false;
  for (size_t at = 0; at < spelling.size(); at += character_bytes(spelling[at])) {
    const char32_t code = jinja::code_at(spelling, at);
    ++characters;
    has_mark = has_mark || !(jinja::is_space(code) || jinja::is_alphanumeric(code) ||
                             spelling.substr(at).starts_with(kSpaceMark));
  }
  return characters >= 3 && has_mark;
}

void add_markers(const Tokenizer& tokenizer, std::string_view own, std::set<int32_t>& markers) {
  for (const int32_t token : added_tokens_in(tokenizer, own)) {
    if (!tokenizer.is_special(token) && looks_like_marker(tokenizer.spelling(token))) {
      markers.insert(token);
    }
  }
}

void add_markers(const Tokenizer& tokenizer, const jinja::Text& prompt,
                 std::set<int32_t>& markers) {
  for (size_t start = 0, end = 0; start < prompt.size(); start = end) {
    while (end < prompt.size() && prompt.origin(end) == prompt.origin(start)) {
      ++end;
    }
    if (prompt.origin(start) == Origin::Template) {
      add_markers(tokenizer, prompt.view().substr(start, end - start), markers);
    }
  }
}

}  // namespace tenon::models
