#include "constraints/regex.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "constraints/regex_syntax.hpp"

namespace tenon::models::constraints {
namespace {

/// Thompson's construction, and then the subset construction.
class Nfa {
 public:
  Nfa(const RegexNode& regex, bool partial, Budget& budget) : budget_(budget) {
    add({Kind::Choice});  // kMatch
    if (partial) {
      const int tail = skip_any(kMatch);
      matched_ = nodes_[tail].next[0];
      start_ = skip_any(build(regex, tail));
    } else {
      start_ = build(regex, kMatch);
    }
  }

  Automaton determinized() {
    const auto describe = [&](const StateKey& key, const AddEdge& add_edge) {
      add_edges(key, add_edge);
      return !key.empty() && key[0] == kMatch;
    };
    return explore(closure({start_}, true), describe, budget_);
  }

 private:
  using Kind = RegexNode::Kind;
  static constexpr int kMatch = 0;

  struct Node {
    Kind kind;  // Character, Start, End or Choice
    std::vector<int> next{};
    const Characters* characters = nullptr;
  };

  int add(Node node) {
    nodes_.push_back(std::move(node));
    return static_cast<int>(nodes_.size()) - 1;
  }

  int skip_any(int next) {
    const int loop = add({Kind::Choice});
    const int any = add({Kind::Character, {loop}, &all_});
    nodes_[loop].next = {any, next};
    return loop;
  }

  /// Returns the node that matches `regex` and goes on to `next`.
  int build(const RegexNode& regex, int next) {
    budget_.spend(16);
    if (regex.kind == Kind::Repetition) {
      return build_repetition(regex.parts[0], regex.counts, next);
    }
    if (regex.kind == Kind::Series) {
      for (auto part = regex.parts.rbegin(); part != regex.parts.rend(); ++part) {
        next = build(*part, next);
      }
      return next;
    }
    if (regex.kind != Kind::Choice) {
      return add({regex.kind, {next}, &regex.characters});
    }
    Node choice{Kind::Choice};
    for (const RegexNode& part : regex.parts) {
      choice.next.push_back(build(part, next));
    }
    return add(choice);
  }

  int build_repetition(const RegexNode& part, Counts counts, int next) {
    int entry = next;
    if (counts.bounded()) {
      for (int64_t count = counts.least; count < counts.most; ++count) {
        entry = add({Kind::Choice, {build(part, entry), next}});
      }
    } else {
      entry = add({Kind::Choice});
      const int body = build(part, entry);
      nodes_[entry].next = {body, next};
    }
    for (int64_t count = 0; count < counts.least; ++count) {
      entry = build(part, entry);
    }
    return entry;
  }

  /// The nodes that read a character or match, and are reached without reading one.
  StateKey closure(const std::vector<int>& from, bool at_start) {
    std::set<int> found;
    std::set<std::pair<int, bool>> seen;
    std::vector<std::pair<int, bool>> waiting;  // a node, and whether a $ lies before it
    for (const int index : from) {
      waiting.emplace_back(index, false);
    }
    while (!waiting.empty()) {
      const auto [index, ended] = waiting.back();
      waiting.pop_back();
      budget_.spend(2);
      const Node& node = nodes_[index];
      if (index == kMatch || (node.kind == Kind::Character && !ended)) {
        found.insert(index);
      } else if (node.kind != Kind::Character && (node.kind != Kind::Start || at_start) &&
                 seen.emplace(index, ended).second) {
        for (const int next : node.next) {
          waiting.emplace_back(next, ended || node.kind == Kind::End);
        }
      }
    }
    // After a partial match, the other ways to match make no difference.
    return found.contains(matched_) ? StateKey{kMatch, matched_}
                                    : StateKey(found.begin(), found.end());
  }

  void add_edges(const StateKey& key, const AddEdge& add_edge) {
    const std::span<const int> readers(key.begin() + (!key.empty() && key[0] == kMatch ? 1 : 0),
                                       key.end());
    std::set<char32_t> cuts;
    for (const int index : readers) {
      budget_.spend(nodes_[index].characters->ranges().size());
      for (const Characters::Range& range : nodes_[index].characters->ranges()) {
        cuts.insert({range.first, range.last + 1});
      }
    }
    std::map<std::vector<int>, StateKey> closures;
    for (auto cut = cuts.begin(); cut != cuts.end(); ++cut) {
      budget_.spend(readers.size());
      std::vector<int> targets;
      for (const int index : readers) {
        if (nodes_[index].characters->contains(*cut)) {
          targets.push_back(nodes_[index].next[0]);
        }
      }
      if (!targets.empty()) {
        if (!closures.contains(targets)) {
          closures[targets] = closure(targets, false);
        }
        add_edge({*cut, *std::next(cut) - 1}, closures[targets]);
      }
    }
  }

  Budget& budget_;
  const Characters all_ = Characters::all();
  std::vector<Node> nodes_;
  int start_ = kMatch;
  int matched_ = -1;  // the node that reads what follows a partial match
};

}  // namespace

Automaton full_matches(std::string_view pattern, Budget& budget) {
  return Nfa(parse_regex(pattern, budget), false, budget).determinized();
}

Automaton partial_matches(std::string_view pattern, Budget& budget) {
  return Nfa(parse_regex(pattern, budget), true, budget).determinized();
}

std::string regex_literal(std::string_view literal) {
  std::string pattern;
  for (const char each : literal) {
    if (std::string_view("\\^$.|?*+()[]{}").find(each) != std::string_view::npos) {
      pattern += '\\';
    }
    pattern += each;
  }
  return pattern;
}

}  // namespace tenon::models::constraints
