#include "constraints/characters.hpp"

#include <utf8proc.h>

#include <algorithm>

#include "constraints/budget.hpp"

namespace tenon::models::constraints {

Characters::Characters(std::vector<Range> ranges) {
  std::ranges::sort(ranges, {}, &Range::first);
  for (const Range plane : {Range{0, 0xd7ff}, Range{0xe000, kLastCharacter}}) {
    for (const Range& range : ranges) {
      const Range part{std::max(range.first, plane.first), std::min(range.last, plane.last)};
      if (part.first > part.last) {
        continue;
      }
      if (!ranges_.empty() && part.first <= ranges_.back().last + 1) {
        ranges_.back().last = std::max(ranges_.back().last, part.last);
      } else {
        ranges_.push_back(part);
      }
    }
  }
}

Characters Characters::of(std::u32string_view members) {
  std::vector<Range> ranges;
  for (const char32_t member : members) {
    ranges.push_back({member, member});
  }
  return Characters(ranges);
}

Characters Characters::operator|(const Characters& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return Characters(both);
}

Characters Characters::operator~() const {
  std::vector<Range> gaps;
  char32_t next = 0;
  for (const Range& range : ranges_) {
    if (range.first > next) {
      gaps.push_back({next, range.first - 1});
    }
    next = range.last + 1;
  }
  gaps.push_back({next, kLastCharacter});
  return Characters(gaps);
}

bool Characters::contains(char32_t character) const {
  const auto found = std::ranges::lower_bound(ranges_, character, {}, &Range::last);
  return found != ranges_.end() && found->first <= character;
}

std::u32string code_points(std::string_view utf8) {
  std::u32string points;
  while (!utf8.empty()) {
    utf8proc_int32_t point = 0;
    const auto bytes =
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(utf8.data()), std::ssize(utf8), &point);
    if (bytes <= 0) {
      throw Unenforceable("it is not UTF-8");
    }
    points += static_cast<char32_t>(point);
    utf8.remove_prefix(bytes);
  }
  return points;
}

}  // namespace tenon::models::constraints
