#include "text/pattern_dialect.hpp"

#include <array>

#include "error.hpp"
#include "text/unicode.hpp"

namespace tenon::models {
namespace {

/// PCRE2's own \s also takes U+180E, and its Han the punctuation that Chinese shares.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kPatternEscapes{
    {{R"(\s)", R"(\p{White_Space})"},
     {R"(\S)", R"(\P{White_Space})"},
     {R"(\p{Han})", R"(\p{sc:Han})"}}};

class PatternTranslator {
 public:
  PatternTranslator(std::string_view pattern, const std::string& file)
      : pattern_(pattern), rest_(pattern), file_(file) {}

  std::string translate() {
    std::string result;
    while (!rest_.empty()) {
      result += with_repeated_count(take("[") ? character_class() : character());
    }
    return result;
  }

 private:
  bool take(std::string_view start) {
    const bool found = rest_.starts_with(start);
    rest_.remove_prefix(found ? start.size() : 0);
    return found;
  }

  std::string take_bytes(size_t count) {
    std::string taken(rest_.substr(0, count));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  /// A character, or an escape.
  std::string character() {
    for (const auto& [theirs, ours] : kPatternEscapes) {
      if (take(theirs)) {
        return std::string(ours);
      }
    }
    if (take(R"(\u)")) {
      return text(R"(\x{)", take_bytes(4), "}");
    }
    if (rest_.starts_with(R"(\p{)") || rest_.starts_with(R"(\P{)") || rest_.starts_with(R"(\x{)")) {
      return take_bytes(std::min(rest_.find('}'), rest_.size()) + 1);
    }
    return take_bytes(rest_[0] == '\\' ? 2 : character_bytes(rest_[0]));
  }

  /// a{3}+ repeats a{3}, where PCRE2 would read a possessive count.
  std::string with_repeated_count(std::string atom) {
    const size_t end = rest_.starts_with('{') ? rest_.find_first_not_of("0123456789,", 1) : 0;
    if (end < 2 || end >= rest_.size() || !rest_.substr(end).starts_with("}+")) {
      return atom;
    }
    if (atom == ")") {
      refuse(file_, "the pattern ", pattern_, " repeats a counted group, which is not supported");
    }
    return text("(?:", atom, take_bytes(end + 1), ")");
  }

  /// What follows a class's bracket. [A&&[^B]] is a character of A that is not of B.
  std::string character_class() {
    const bool negated = take("^");
    std::string result = text(negated ? "[^" : "[", members(), "]");
    if (!negated && take("&&[^")) {
      result = text("(?:(?![", members(), "])", result, ")");
      close_class();
    }
    close_class();
    return result;
  }

  /// Up to the end of a class, or to an operator. PCRE2 has no class in a class, so the members
  /// of an inner one join the others.
  std::string members() {
    constexpr size_t kLongestName = std::string_view("[:^xdigit:]").size();
    std::string all = take("]") ? R"(\])" : "";
    for (int depth = 0; !rest_.empty() && !rest_.starts_with("&&") && !rest_.starts_with("[^");) {
      const size_t name_end = rest_.substr(0, kLongestName).find(":]");
      if (rest_.starts_with("[:") && name_end != std::string_view::npos) {
        all += take_bytes(name_end + 2);
      } else if (take("[")) {
        ++depth;
        all += take("-") ? R"(\-)" : "";
      } else if (rest_.starts_with("-]")) {
        all += '\\';
        all += take_bytes(1);
      } else if (rest_[0] != ']') {
        all += character();
      } else if (depth-- > 0) {
        take("]");
      } else {
        break;
      }
    }
    return all;
  }

  void close_class() {
    if (!take("]")) {
      refuse(file_, "the pattern ", pattern_,
             " does not compile: a class is not closed, or is joined to another in a way that is "
             "not supported");
    }
  }

  std::string_view pattern_;
  std::string_view rest_;
  const std::string& file_;
};

}  // namespace

std::string pcre2_pattern(std::string_view pattern, const std::string& file) {
  return PatternTranslator(pattern, file).translate();
}

}  // namespace tenon::models
