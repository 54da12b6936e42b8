#include "constraints/automaton.hpp"

#include <algorithm>
#include <map>

namespace tenon::models::constraints {
namespace {

using States = std::vector<Automaton::State>;
constexpr int kNoState = -1;

void append_edge(std::vector<Automaton::Edge>& edges, const Automaton::Edge& edge) {
  if (!edges.empty() && edges.back().target == edge.target && edges.back().last + 1 == edge.first) {
    edges.back().last = edge.last;
  } else {
    edges.push_back(edge);
  }
}

/// Each state's own index, or kNoState if it leads to none that accepts.
std::vector<int> live_states(const States& states) {
  std::vector<std::vector<int>> sources(states.size());
  std::vector<int> reached;
  for (int index = 0; index < std::ssize(states); ++index) {
    for (const Automaton::Edge& edge : states[index].edges) {
      sources[edge.target].push_back(index);
    }
    if (states[index].accepts) {
      reached.push_back(index);
    }
  }
  std::vector<int> live(states.size(), kNoState);
  while (!reached.empty()) {
    const int index = reached.back();
    reached.pop_back();
    if (live[index] == kNoState) {
      live[index] = index;
      reached.insert(reached.end(), sources[index].begin(), sources[index].end());
    }
  }
  return live;
}

std::vector<Automaton::Edge> redirected(const Automaton::State& state, std::span<const int> to) {
  std::vector<Automaton::Edge> edges;
  for (const Automaton::Edge& edge : state.edges) {
    if (to[edge.target] != kNoState) {
      append_edge(edges, {edge.first, edge.last, to[edge.target]});
    }
  }
  return edges;
}

/// The state that stands for each. One pass from the last state merges all that are alike where
/// edges lead forward, as those of numbers do.
std::vector<int> representatives(const States& states) {
  std::vector<int> chosen = live_states(states);
  std::map<StateKey, int> seen;
  for (int index = static_cast<int>(states.size()) - 1; index >= 0; --index) {
    if (chosen[index] == kNoState) {
      continue;
    }
    StateKey behaviour{states[index].accepts ? 1 : 0};
    for (const auto& [first, last, target] : redirected(states[index], chosen)) {
      behaviour.insert(behaviour.end(), {static_cast<int>(first), static_cast<int>(last),
                                         target == index ? kNoState : target});
    }
    chosen[index] = seen.try_emplace(behaviour, index).first->second;
  }
  return chosen;
}

Automaton reduced(const States& states) {
  const std::vector<int> chosen = representatives(states);
  Automaton result;
  if (chosen[0] == kNoState) {
    return result;
  }
  std::vector<int> order{chosen[0]};
  std::map<int, int> places{{chosen[0], 0}};
  while (result.states.size() < order.size()) {
    const Automaton::State& state = states[order[result.states.size()]];
    result.states.push_back({state.accepts, redirected(state, chosen)});
    for (Automaton::Edge& edge : result.states.back().edges) {
      const auto [place, fresh] = places.try_emplace(edge.target, order.size());
      if (fresh) {
        order.push_back(edge.target);
      }
      edge.target = place->second;
    }
  }
  return result;
}

/// The texts of `left` that `right` has, or that it lacks.
Automaton filtered(const Automaton& left, const Automaton& right, bool has, Budget& budget) {
  static const Automaton::State kDead;
  if (left.states.empty()) {
    return left;
  }
  const auto describe = [&](const StateKey& key, const AddEdge& add) {
    const Automaton::State& other = key[1] == kNoState ? kDead : right.states[key[1]];
    auto filter = other.edges.begin();
    for (const Automaton::Edge& edge : left.states[key[0]].edges) {
      for (char32_t first = edge.first; first <= edge.last;) {
        filter =
            std::find_if(filter, other.edges.end(), [&](auto& at) { return at.last >= first; });
        const bool more = filter != other.edges.end();
        const bool inside = more && filter->first <= first;
        const char32_t last =
            more ? std::min<char32_t>(edge.last, inside ? filter->last : filter->first - 1)
                 : edge.last;
        if (inside || !has) {
          add({first, last}, {edge.target, inside ? filter->target : kNoState});
        }
        first = last + 1;
      }
    }
    budget.spend(left.states[key[0]].edges.size() + other.edges.size());
    return left.states[key[0]].accepts && other.accepts == has;
  };
  return explore({0, right.states.empty() ? kNoState : 0}, describe, budget);
}

}  // namespace

bool Automaton::accepts(std::string_view utf8) const {
  if (states.empty()) {
    return false;
  }
  int index = 0;
  for (const char32_t character : code_points(utf8)) {
    const std::vector<Edge>& edges = states[index].edges;
    const auto edge = std::ranges::lower_bound(edges, character, {}, &Edge::last);
    if (edge == edges.end() || edge->first > character) {
      return false;
    }
    index = edge->target;
  }
  return states[index].accepts;
}

Automaton explore(const StateKey& start, const DescribeState& describe, Budget& budget) {
  constexpr size_t kStepsOfState = 24;
  std::map<StateKey, int> indices{{start, 0}};
  std::vector<const StateKey*> keys{&indices.begin()->first};
  States states;
  const AddEdge add = [&](Characters::Range range, const StateKey& target) {
    const auto [found, fresh] = indices.try_emplace(target, keys.size());
    budget.spend(target.size() + (fresh ? kStepsOfState : 1));
    if (fresh) {
      keys.push_back(&found->first);
    }
    append_edge(states.back().edges, {range.first, range.last, found->second});
  };
  while (states.size() < keys.size()) {
    states.emplace_back();
    states.back().accepts = describe(*keys[states.size() - 1], add);
  }
  return reduced(states);
}

Automaton intersection(const Automaton& left, const Automaton& right, Budget& budget) {
  return filtered(left, right, true, budget);
}

Automaton difference(const Automaton& left, const Automaton& right, Budget& budget) {
  return filtered(left, right, false, budget);
}

Automaton any_text() {
  Budget budget;
  return texts_of_length({}, budget);
}

Automaton texts_of_length(Counts length, Budget& budget) {
  const Characters all = Characters::all();
  const auto describe = [&](const StateKey& key, const AddEdge& add) {
    const int count = key[0];
    for (const Characters::Range& range : all.ranges()) {
      if (count < length.most) {
        add(range, {length.bounded() || count < length.least ? count + 1 : count});
      }
    }
    return count >= length.least;
  };
  return explore({0}, describe, budget);
}

Automaton one_of_texts(std::span<const std::string> texts, Budget& budget) {
  std::vector<std::u32string> sorted;
  for (const std::string& each : texts) {
    sorted.push_back(code_points(each));
  }
  std::ranges::sort(sorted);
  // A state is a run of the texts, which agree in the characters that have been read.
  const auto describe = [&](const StateKey& key, const AddEdge& add) {
    const int end = key[1];
    const int read = key[2];
    int first = key[0];
    while (first < end && std::ssize(sorted[first]) == read) {
      ++first;
    }
    const bool accepts = first > key[0];
    for (int next = first; first < end; first = next) {
      const char32_t character = sorted[first][read];
      while (next < end && sorted[next][read] == character) {
        ++next;
      }
      add({character, character}, {first, next, read + 1});
    }
    return accepts;
  };
  return explore({0, static_cast<int>(sorted.size()), 0}, describe, budget);
}

}  // namespace tenon::models::constraints
