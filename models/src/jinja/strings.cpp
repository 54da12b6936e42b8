#include "jinja/strings.hpp"

#include <algorithm>

#include "jinja/failure.hpp"

namespace tenon::models::jinja {
namespace {

bool stands_at(std::string_view whole, size_t start, std::string_view part) {
  const auto differs = std::ranges::mismatch(part, whole.substr(start)).in1;
  Budget::spend(1 + (differs - part.begin()) / 16);
  return differs == part.end();
}

/// Takes the characters that pass `test` off one side, and returns them.
template <class Test>
std::string_view take_while(std::string_view& rest, Side side, Test test) {
  const std::string_view whole = rest;
  while (!rest.empty()) {
    Budget::spend(1);
    const size_t start = side == Side::Left ? 0 : previous_start(rest, rest.size());
    if (!test(code_at(rest, start))) {
      break;
    }
    rest = side == Side::Left ? rest.substr(character_bytes(rest[0])) : rest.substr(0, start);
  }
  return side == Side::Left ? whole.substr(0, whole.size() - rest.size())
                            : whole.substr(rest.size());
}

/// `inside` points into the text.
Text part_under(const Text& text, std::string_view inside) {
  return text.part(inside.data() - text.view().data(), inside.size());
}

Texts split_at_spaces(const Text& text, int64_t most, Side from) {
  Texts words;
  std::string_view rest = text.view();
  for (take_while(rest, from, is_space); !rest.empty(); take_while(rest, from, is_space)) {
    const bool last = std::ssize(words) == most;
    words.push_back(part_under(
        text, take_while(rest, from, [&](char32_t code) { return last || !is_space(code); })));
  }
  return words;
}

Texts split_at(const Text& text, std::string_view separator, int64_t most, Side from) {
  if (separator.empty()) {
    fail("the separator is empty");
  }
  Texts parts;
  std::string_view rest = text.view();
  while (std::ssize(parts) != most) {
    const bool left = from == Side::Left;
    const size_t at = left ? find_first(rest, separator) : find_last(rest, separator);
    if (at == kNowhere) {
      break;
    }
    const std::string_view before = rest.substr(0, at);
    const std::string_view after = rest.substr(at + separator.size());
    parts.push_back(part_under(text, left ? before : after));
    rest = left ? after : before;
  }
  parts.push_back(part_under(text, rest));
  return parts;
}

/// Replaces each character by `map(code, start)`.
template <class Map>
Text mapped_characters(const Text& text, Map map) {
  Text result;
  Budget::spend(text.size());
  text.each_character([&](char32_t code, size_t start, size_t) {
    result.append(map(code, start), text.origin(start));
  });
  return result;
}

bool follows_cased(const Text& text, size_t start) {
  return start > 0 && is_cased(code_at(text.view(), previous_start(text.view(), start)));
}

/// Greek's sigma has another form at the end of a word.
std::string lower_at(const Text& text, char32_t code, size_t start) {
  const size_t next = start + character_bytes(text.view()[start]);
  const bool final_sigma = code == U'Σ' && follows_cased(text, start) &&
                           (next == text.size() || !is_cased(code_at(text.view(), next)));
  return final_sigma ? "ς" : lower_of(code);
}

}  // namespace

size_t find_first(std::string_view whole, std::string_view part, size_t start) {
  if (part.empty()) {
    return start <= whole.size() ? start : kNowhere;
  }
  size_t at = whole.find(part[0], start);
  while (at != kNowhere && !stands_at(whole, at, part)) {
    at = whole.find(part[0], at + 1);
  }
  Budget::scan(std::min(at, whole.size()) - std::min(start, whole.size()));
  return at;
}

size_t find_last(std::string_view whole, std::string_view part) {
  for (size_t at = whole.size() + 1; at-- > 0;) {
    if (stands_at(whole, at, part)) {
      return at;
    }
  }
  return kNowhere;
}

Text stripped(const Text& text, Side side, const Text* characters) {
  const auto goes = [&](char32_t code) {
    return characters == nullptr ? is_space(code)
                                 : find_first(characters->view(), utf8_of(code)) != kNowhere;
  };
  std::string_view rest = text.view();
  for (const Side each : {Side::Left, Side::Right}) {
    if (side == each || side == Side::Both) {
      take_while(rest, each, goes);
    }
  }
  return part_under(text, rest);
}

Texts split(const Text& text, const Text* separator, int64_t most, Side from) {
  Texts parts = separator == nullptr ? split_at_spaces(text, most, from)
                                     : split_at(text, separator->view(), most, from);
  if (from == Side::Right) {
    std::ranges::reverse(parts);
  }
  return parts;
}

Texts lines_of(const Text& text, bool keep_ends) {
  Texts lines;
  std::string_view rest = text.view();
  while (!rest.empty()) {
    const std::string_view line =
        take_while(rest, Side::Left, [](char32_t code) { return !is_line_break(code); });
    const size_t end = rest.empty() ? 0 : rest.starts_with("\r\n") ? 2 : character_bytes(rest[0]);
    lines.push_back(part_under(text, {line.data(), line.size() + (keep_ends ? end : 0)}));
    rest.remove_prefix(end);
  }
  return lines;
}

Text joined(const Texts& parts, const Text& separator) {
  Text whole;
  Budget::spend(parts.size());
  for (const Text& part : parts) {
    if (&part != parts.data()) {
      whole.append(separator);
    }
    whole.append(part);
  }
  return whole;
}

Text replaced(const Text& text, const Text& old, const Text& replacement, int64_t most) {
  Text result;
  size_t copied = 0;
  size_t at = find_first(text.view(), old.view());
  for (int64_t count = 0; at != kNowhere && count != most; ++count) {
    Budget::spend(1);
    result.append(text, copied, at - copied).append(replacement);
    copied = at + old.size();
    // The empty string stands before each character, and at the end.
    const size_t skipped = !old.empty()       ? 0
                           : at < text.size() ? character_bytes(text.view()[at])
                                              : 1;
    at = find_first(text.view(), old.view(), copied + skipped);
  }
  result.append(text, copied);
  return result;
}

Text repeated(const Text& text, int64_t times) {
  Text result;
  for (int64_t i = 0; i < times && !text.empty(); ++i) {
    Budget::spend(1);
    result.append(text);
  }
  return result;
}

Text padded(const Text& text, int64_t width, Side side, const Text& fill) {
  const auto length = static_cast<int64_t>(text.length());
  const int64_t room = std::max(width, length) - length;
  // Python puts the odd one on the left if the width is odd.
  const int64_t left = side == Side::Left    ? room
                       : side == Side::Right ? 0
                                             : room / 2 + (room & width & 1);
  Text result = repeated(fill, left);
  result.append(text).append(repeated(fill, room - left));
  return result;
}

Text escaped(const Text& text) {
  return mapped_characters(text, [](char32_t code, size_t) -> std::string {
    constexpr std::u32string_view kMarks = U"&<>'\"";
    constexpr const char* kEntities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    const size_t found = kMarks.find(code);
    return found == kNowhere ? utf8_of(code) : kEntities[found];
  });
}

Text upper_cased(const Text& text) {
  return mapped_characters(text, [](char32_t code, size_t) { return upper_of(code); });
}

Text lower_cased(const Text& text) {
  return mapped_characters(text,
                           [&](char32_t code, size_t at) { return lower_at(text, code, at); });
}

Text case_folded(const Text& text) {
  return mapped_characters(text, [](char32_t code, size_t) { return folded(code); });
}

Text case_swapped(const Text& text) {
  return mapped_characters(text, [&](char32_t code, size_t at) {
    return is_lower(code) ? upper_of(code) : lower_at(text, code, at);
  });
}

Text capitalized(const Text& text) {
  return mapped_characters(text, [&](char32_t code, size_t at) {
    return at == 0 ? title_of(code) : lower_at(text, code, at);
  });
}

Text title_cased(const Text& text) {
  return mapped_characters(text, [&](char32_t code, size_t at) {
    return follows_cased(text, at) ? lower_at(text, code, at) : title_of(code);
  });
}

bool all_cased(const Text& text, bool (*test)(char32_t)) {
  bool some = false;
  bool all = true;
  text.each_character([&](char32_t code, size_t, size_t) {
    some = some || is_cased(code);
    all = all && (test(code) || !is_cased(code));
  });
  return some && all;
}

}  // namespace tenon::models::jinja
