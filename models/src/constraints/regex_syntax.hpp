// The regular expressions that JSON Schema's dialect, ECMAScript, shares with Python.
#pragma once

#include "constraints/budget.hpp"
#include "constraints/characters.hpp"

namespace tenon::models::constraints {

struct RegexNode {
  enum class Kind { Character, Start, End, Series, Choice, Repetition } kind;
  Characters characters{};
  std::vector<RegexNode> parts{};
  Counts counts{};
};

/// Where the two differ, as in what \w matches, the result matches only what both do. An error is
/// Unenforceable.
RegexNode parse_regex(std::string_view pattern, Budget& budget);

}  // namespace tenon::models::constraints
