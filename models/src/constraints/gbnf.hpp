// A user's grammar, in the EBNF that llama.cpp calls GBNF.
#pragma once

#include "constraints/grammar.hpp"

namespace tenon::models::constraints {

/// Adds its rules, and returns the one named root. An error is Unenforceable, with line and column.
Symbol add_gbnf(std::string_view source, Grammar& grammar);

}  // namespace tenon::models::constraints
