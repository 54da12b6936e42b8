// Deterministic finite automata over characters. Patterns, formats, lengths and ranges of numbers
// each become one, so that any of them can hold at once.
#pragma once

#include <functional>
#include <span>

#include "constraints/budget.hpp"
#include "constraints/characters.hpp"

namespace tenon::models::constraints {

struct Automaton {
  struct Edge {
    char32_t first;
    char32_t last;
    int target;
  };
  struct State {
    bool accepts = false;
    std::vector<Edge> edges;  // in order, and apart
  };

  bool accepts(std::string_view utf8) const;

  /// The first is the start. Each leads to one that accepts, so there is none if no text matches.
  std::vector<State> states;
};

/// Whatever tells one state from another while an automaton is built.
using StateKey = std::vector<int>;
using AddEdge = std::function<void(Characters::Range, const StateKey& target)>;
/// Adds a state's edges in order, and returns whether it accepts.
using DescribeState = std::function<bool(const StateKey&, const AddEdge&)>;
Automaton explore(const StateKey& start, const DescribeState& describe, Budget& budget);

Automaton intersection(const Automaton& left, const Automaton& right, Budget& budget);
Automaton difference(const Automaton& left, const Automaton& right, Budget& budget);

Automaton any_text();
Automaton texts_of_length(Counts length, Budget& budget);
Automaton one_of_texts(std::span<const std::string> texts, Budget& budget);

}  // namespace tenon::models::constraints
