#include "constraints/regex_syntax.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <optional>

namespace tenon::models::constraints {
namespace {

/// What a class matches in both dialects, and in either. Negation swaps the two.
struct CharacterClass {
  CharacterClass operator~() const { return {~either, ~both}; }

  Characters both;
  Characters either;
};

Characters unicode_digits() {
  constexpr char32_t kLastPlaneWithDigits = 0x1ffff;
  std::u32string digits;
  for (char32_t each = 0; each <= kLastPlaneWithDigits; ++each) {
    if (utf8proc_category(static_cast<utf8proc_int32_t>(each)) == UTF8PROC_CATEGORY_ND) {
      digits += each;
    }
  }
  return Characters::of(digits);
}

std::optional<CharacterClass> named_class(char32_t letter) {
  if (letter == 'D' || letter == 'W' || letter == 'S') {
    return ~*named_class(letter - 'A' + 'a');
  }
  if (letter == 'd') {
    static const Characters kDigits = unicode_digits();
    return CharacterClass{Characters({{'0', '9'}}), kDigits};
  }
  if (letter == 'w') {
    const Characters word({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}});
    return CharacterClass{word, word | Characters({{0x80, kLastCharacter}})};
  }
  if (letter == 's') {
    const Characters space = Characters::of(U" \t\n\v\f\r");
    return CharacterClass{space,
                          space | Characters({{0x1c, 0x1f}, {0x85, 0x85}, {0x2000, 0x200a}}) |
                              Characters::of(U"\u00a0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff")};
  }
  return std::nullopt;
}

bool is_digit(char32_t character) { return character >= '0' && character <= '9'; }

class RegexParser {
 public:
  RegexParser(std::string_view pattern, Budget& budget)
      : pattern_(code_points(pattern)), budget_(budget) {}

  RegexNode whole() {
    RegexNode node = choice(0);
    if (!ended()) {
      fail("a ) closes no group");
    }
    return node;
  }

 private:
  using Kind = RegexNode::Kind;
  static constexpr int kMostLevels = 64;

  [[noreturn]] void fail(std::string_view cause) const {
    throw Unenforceable(text("character ", std::min(at_ + 1, pattern_.size()), ": ", cause));
  }

  bool ended() const { return at_ == pattern_.size(); }
  std::u32string_view rest() const { return std::u32string_view(pattern_).substr(at_); }

  bool take(std::u32string_view wanted) {
    const bool found = rest().starts_with(wanted);
    at_ += found ? wanted.size() : 0;
    return found;
  }

  char32_t next(std::string_view cause_at_end) {
    if (ended()) {
      fail(cause_at_end);
    }
    budget_.spend(32);
    return pattern_[at_++];
  }

  RegexNode choice(int depth) {
    RegexNode node{Kind::Choice};
    do {
      RegexNode& sequence = node.parts.emplace_back(RegexNode{Kind::Series});
      budget_.spend(32);
      while (!ended() && rest()[0] != '|' && rest()[0] != ')') {
        sequence.parts.push_back(repeated(atom(depth)));
      }
    } while (take(U"|"));
    return node;
  }

  RegexNode repeated(RegexNode part) {
    const std::optional<Counts> counts = quantifier();
    if (!counts) {
      return part;
    }
    take(U"?");  // a lazy one matches the same texts
    RegexNode node{.kind = Kind::Repetition, .counts = *counts};
    node.parts.push_back(std::move(part));
    return node;
  }

  std::optional<int64_t> count() {
    std::optional<int64_t> value;
    for (; !ended() && is_digit(rest()[0]); ++at_) {
      value = std::min(value.value_or(0) * 10 + (rest()[0] - '0'), Counts::kUnbounded - 1);
    }
    return value;
  }

  std::optional<Counts> quantifier() {
    if (take(U"*")) {
      return Counts{};
    }
    if (take(U"+")) {
      return Counts{.least = 1};
    }
    if (take(U"?")) {
      return Counts{.most = 1};
    }
    const size_t start = at_;
    if (take(U"{")) {
      const std::optional<int64_t> least = count();
      const std::optional<int64_t> most = take(U",") ? count().value_or(Counts::kUnbounded) : least;
      if (most && take(U"}")) {
        if (!least || *least > *most) {
          fail("a repetition must be {n}, {n,} or {n,m}, with n at most m");
        }
        return Counts{*least, *most};
      }
    }
    at_ = start;  // any other brace stands for itself
    return std::nullopt;
  }

  RegexNode atom(int depth) {
    if (quantifier()) {
      --at_;
      fail("there is nothing to repeat");
    }
    const char32_t first = next("");
    switch (first) {
      case '(':
        return group(depth);
      case '^':
        return {Kind::Start};
      case '$':
        return {Kind::End};
      case '.':
        return {Kind::Character, ~Characters::of(U"\n\r\u2028\u2029")};
      case '[':
        return {Kind::Character, bracketed().both};
      default:
        --at_;
        return {Kind::Character, member().both};
    }
  }

  RegexNode group(int depth) {
    if (depth == kMostLevels) {
      fail(text("it is past the limit of ", kMostLevels, " levels of groups"));
    }
    if (take(U"?=") || take(U"?!") || take(U"?<=") || take(U"?<!")) {
      fail("lookahead and lookbehind cannot be enforced");
    }
    if (take(U"?<") || take(U"?P<")) {
      while (next("a group's name is not closed") != '>') {
      }
    } else if (!take(U"?:") && take(U"?")) {
      fail("flags and other (? groups cannot be enforced");
    }
    RegexNode node = choice(depth + 1);
    next("a group is not closed");
    return node;
  }

  CharacterClass bracketed() {
    const bool negated = take(U"^");
    CharacterClass all;
    if (rest().starts_with(U"]")) {
      fail("a class is empty; write a ] in it as \\]");
    }
    while (!take(U"]")) {
      CharacterClass part = member();
      if (!rest().starts_with(U"-]") && is_single(part) && take(U"-")) {
        part = range(part, member());
      }
      all = {all.both | part.both, all.either | part.either};
      budget_.spend(all.either.ranges().size() + all.both.ranges().size());
    }
    return negated ? ~all : all;
  }

  static bool is_single(const CharacterClass& part) {
    const std::vector<Characters::Range>& ranges = part.both.ranges();
    return ranges.size() == 1 && ranges[0].first == ranges[0].last;
  }

  CharacterClass range(const CharacterClass& from, const CharacterClass& to) const {
    if (!is_single(to) || to.both.ranges()[0].first < from.both.ranges()[0].first) {
      fail("a range must go from a character to a later one");
    }
    const Characters between({{from.both.ranges()[0].first, to.both.ranges()[0].first}});
    return {between, between};
  }

  /// One character, or a class such as \d.
  CharacterClass member() {
    char32_t character = next("a class is not closed");
    if (character == '\\') {
      character = next("a backslash ends it");
      if (const std::optional<CharacterClass> named = named_class(character)) {
        return *named;
      }
      character = escaped(character);
    }
    const Characters single({{character, character}});
    if (single.empty()) {
      fail("an escape names half a character; write the character itself");
    }
    return {single, single};
  }

  char32_t escaped(char32_t letter) {
    constexpr std::u32string_view kLetters = U"tnvfr0";
    constexpr std::u32string_view kControls{U"\t\n\v\f\r\0", kLetters.size()};
    if (letter == 'x' || letter == 'u') {
      return hexadecimal(letter == 'x' ? 2 : 4);
    }
    const bool octal = letter == '0' && !ended() && is_digit(rest()[0]);
    if (const size_t found = kLetters.find(letter); found != kLetters.npos && !octal) {
      return kControls[found];
    }
    if (letter != '_' && named_class('w')->both.contains(letter)) {
      --at_;
      fail(text("the escape \\", static_cast<char>(letter), " cannot be enforced"));
    }
    return letter;
  }

  char32_t hexadecimal(int digits) {
    constexpr std::u32string_view kDigits = U"0123456789abcdefABCDEF";
    char32_t value = 0;
    for (int index = 0; index < digits; ++index) {
      const size_t digit = kDigits.find(next("an escape lacks digits"));
      if (digit == kDigits.npos) {
        fail("an escape lacks digits");
      }
      value = value * 16 + static_cast<char32_t>(digit < 16 ? digit : digit - 6);
    }
    return value;
  }

  std::u32string pattern_;
  size_t at_ = 0;
  Budget& budget_;
};

}  // namespace

RegexNode parse_regex(std::string_view pattern, Budget& budget) {
  return RegexParser(pattern, budget).whole();
}

}  // namespace tenon::models::constraints
