// From a regular expression to an automaton. An error is Unenforceable.
#pragma once

#include "constraints/automaton.hpp"

namespace tenon::models::constraints {

/// The texts that match as a whole.
Automaton full_matches(std::string_view pattern, Budget& budget);
/// The texts that hold a match anywhere, which is what a schema's pattern asks.
Automaton partial_matches(std::string_view pattern, Budget& budget);

/// The pattern that matches this ASCII text.
std::string regex_literal(std::string_view literal);

}  // namespace tenon::models::constraints
