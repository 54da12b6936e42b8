#include "jinja/wrapping.hpp"

#include <algorithm>

#include "jinja/failure.hpp"

namespace tenon::models::jinja {
namespace {

/// Words, and the runs of spaces between them. A hyphen with two letters on each side ends a word.
Texts chunks_of(const Text& paragraph, bool breaks_at_hyphens) {
  MeteredVector<char32_t> codes;
  paragraph.each_character([&](char32_t code, size_t, size_t) { codes.push_back(code); });
  const auto is_blank = [&](size_t index) { return codes[index] == ' ' || codes[index] == '\t'; };
  const auto has_letter = [&](size_t index) {
    return index < codes.size() && (is_letter(codes[index]) || codes[index] == '_');
  };
  Texts chunks;
  size_t index = 0;
  paragraph.each_character([&](char32_t, size_t start, size_t bytes) {
    const bool after_hyphen = breaks_at_hyphens && index > 2 && codes[index - 1] == '-' &&
                              has_letter(index - 3) && has_letter(index - 2) && has_letter(index) &&
                              has_letter(index + 1);
    if (index == 0 || is_blank(index) != is_blank(index - 1) || after_hyphen) {
      chunks.emplace_back();
    }
    chunks.back().append(paragraph, start, bytes);
    ++index;
  });
  return chunks;
}

bool is_all_space(const Text& chunk) { return stripped(chunk, Side::Left).empty(); }

/// Takes as much of a long word as fits in `room` characters, up to its last hyphen if it has one.
Text take_start(Text& word, int64_t room, bool breaks_at_hyphens) {
  size_t cut = word.start_of(room);
  const size_t hyphen = word.view().substr(0, cut).rfind('-');
  if (breaks_at_hyphens && hyphen != kNowhere && word.view().find_first_not_of('-') < hyphen) {
    cut = hyphen + 1;
  }
  Text start = word.part(0, cut);
  word = word.part(cut);
  return start;
}

/// Takes the chunks of one line. `pending` has them in reverse.
Texts take_line(Texts& pending, const Wrapping& rules) {
  const auto next_length = [&] { return static_cast<int64_t>(pending.back().length()); };
  Texts line;
  const auto take_next = [&] {
    line.push_back(std::move(pending.back()));
    pending.pop_back();
  };
  int64_t room = rules.width;
  while (!pending.empty() && next_length() <= room) {
    room -= next_length();
    take_next();
  }
  if (!pending.empty() && next_length() > rules.width) {
    if (rules.breaks_words) {
      line.push_back(take_start(pending.back(), room, rules.breaks_at_hyphens));
    } else if (line.empty()) {
      take_next();
    }
  }
  return line;
}

}  // namespace

Texts wrapped(const Text& paragraph, const Wrapping& rules) {
  if (rules.width < 1) {
    fail("the width must be positive");
  }
  Texts pending = chunks_of(paragraph, rules.breaks_at_hyphens);
  std::ranges::reverse(pending);
  Texts lines;
  while (!pending.empty()) {
    if (!lines.empty() && is_all_space(pending.back())) {
      pending.pop_back();
    }
    Texts line = take_line(pending, rules);
    if (!line.empty() && is_all_space(line.back())) {
      line.pop_back();
    }
    if (!line.empty()) {
      lines.push_back(joined(line, Text()));
    }
  }
  return lines;
}

}  // namespace tenon::models::jinja
