#include "constraints/grammar.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace tenon::models::constraints {
namespace {

/// In bytes of EBNF, roughly. XGrammar's time and memory grow with it.
constexpr size_t kMostGrammarSize = 1 << 20;
constexpr size_t kSymbolSize = 6;

void require_small(size_t size) {
  if (size > kMostGrammarSize) {
    throw Unenforceable("it is too large to enforce; simplify it, or lower its counts");
  }
}

std::string ebnf_escape(char32_t character) {
  const bool wide = character > 0xffff;
  std::string escape = wide ? "\\U" : "\\u";
  for (int shift = wide ? 28 : 12; shift >= 0; shift -= 4) {
    escape += "0123456789abcdef"[(character >> shift) & 15];
  }
  return escape;
}

std::string class_member(char32_t character) {
  const bool plain = character >= '0' && character <= 'z' && (character < '[' || character > '^');
  return plain ? std::string(1, static_cast<char>(character)) : ebnf_escape(character);
}

std::string repetition_suffix(Counts counts) {
  if (!counts.bounded()) {
    return counts.least == 0 ? "*" : text("{", counts.least, ",}");
  }
  return counts.least == 1 && counts.most == 1 ? ""
                                               : text("{", counts.least, ",", counts.most, "}");
}

bool needs_rule(const Symbol& symbol) {
  return symbol.rule != Symbol::kTerminal && symbol.counts.least > 0;
}

/// Empty if no text completes it.
std::string sequence_ebnf(const Sequence& sequence, const std::vector<bool>& productive) {
  std::string written;
  for (const Symbol& symbol : sequence) {
    if (symbol.rule == Symbol::kTerminal || productive[symbol.rule]) {
      written += " " + symbol.ebnf + repetition_suffix(symbol.counts);
    } else if (needs_rule(symbol)) {
      return "";
    }
  }
  return written.empty() ? " \"\"" : written;
}

}  // namespace

Symbol Symbol::literal(std::string_view utf8) {
  std::string quoted = "\"";
  for (const char each : utf8) {
    if (each == '"' || each == '\\') {
      quoted += {'\\', each};
    } else if (static_cast<uint8_t>(each) < ' ') {
      quoted += ebnf_escape(each);
    } else {
      quoted += each;
    }
  }
  return {quoted + '"'};
}

Symbol Symbol::token(int32_t id) { return {text("Token(", id, ")")}; }

Sequence operator+(Sequence left, const Sequence& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

Symbol Grammar::rule(std::string place) {
  require_small(size_ += 3 * kSymbolSize);
  const int index = static_cast<int>(rules_.size());
  rules_.push_back({std::move(place)});
  return {"r" + std::to_string(index), index};
}

void Grammar::add(const Symbol& rule, Sequence alternative) {
  for (const Symbol& symbol : alternative) {
    size_ += std::max(symbol.ebnf.size(), kSymbolSize);
  }
  require_small(++size_);
  rules_[rule.rule].alternatives.push_back(std::move(alternative));
}

void Grammar::add_each(const Symbol& rule, const Symbol& source, const Symbol& then) {
  for (const Sequence& alternative : rules_[source.rule].alternatives) {
    add(rule, alternative + Sequence{then});
  }
}

Symbol Grammar::choice(std::vector<Sequence> alternatives) {
  Symbol result = rule();
  for (Sequence& alternative : alternatives) {
    add(result, std::move(alternative));
  }
  return result;
}

Symbol Grammar::shared(const std::string& name, const std::function<void(const Symbol&)>& define) {
  const auto [found, fresh] = shared_.try_emplace(name);
  if (fresh) {
    found->second = rule();
    define(found->second);
  }
  return found->second;
}

Symbol Grammar::characters(const Characters& set) {
  if (set.empty()) {
    return rule();
  }
  // XGrammar counts the repetitions of a negated class quickly.
  const bool negated = set.contains(kLastCharacter);
  const Characters listed = negated ? ~set : set;
  std::string written = negated ? "[^\\ud800-\\udfff" : "[";
  for (const auto& [first, last] : listed.ranges()) {
    written += class_member(first) + (last > first ? "-" + class_member(last) : "");
  }
  return {written + "]"};
}

Symbol Grammar::exactly(const Symbol& item, int64_t count) {
  if (count == 1) {
    return item;
  }
  return shared(text(count, " of ", item.ebnf), [&](const Symbol& all) {
    add(all, count == 0 ? Sequence()
                        : Sequence{exactly(item, count / 2), exactly(item, count - count / 2)});
  });
}

Symbol Grammar::at_most(const Symbol& item, int64_t count) {
  return shared(text("at most ", count, " of ", item.ebnf), [&](const Symbol& some) {
    const int64_t half = (count + 1) / 2;
    if (count == 0 || count == Counts::kUnbounded) {
      add(some, {});
    } else {
      add(some, {at_most(item, half - 1)});
      add(some, {exactly(item, half), at_most(item, count - half)});
    }
    if (count == Counts::kUnbounded) {
      add(some, {item, some});
    }
  });
}

Sequence Grammar::repeat(const Symbol& item, Counts counts) {
  Sequence all;
  if (counts.least > 0) {
    all.push_back(exactly(item, counts.least));
  }
  if (counts.most > counts.least) {
    all.push_back(at_most(item, counts.bounded() ? counts.most - counts.least : counts.most));
  }
  return all;
}

Symbol Grammar::texts(const Automaton& automaton, const Sequence& end, const Spelling& spelling) {
  Sequence states{rule()};
  while (states.size() < automaton.states.size()) {
    states.push_back(rule());
  }
  for (size_t index = 0; index < automaton.states.size(); ++index) {
    std::map<int, std::vector<Characters::Range>> by_target;
    for (const Automaton::Edge& edge : automaton.states[index].edges) {
      by_target[edge.target].push_back({edge.first, edge.last});
    }
    for (const auto& [target, ranges] : by_target) {
      const Characters set(ranges);
      for (const Sequence& way :
           spelling ? spelling(set) : std::vector<Sequence>{{characters(set)}}) {
        add(states[index], way + Sequence{states[target]});
      }
    }
    if (automaton.states[index].accepts) {
      add(states[index], end);
    }
  }
  return states[0];
}

std::vector<bool> Grammar::productive_rules() const {
  struct Waiting {
    int rule;
    int missing = 0;
  };
  std::vector<Waiting> alternatives;
  std::vector<std::vector<size_t>> users(rules_.size());
  std::vector<int> ready;
  for (int index = 0; index < std::ssize(rules_); ++index) {
    for (const Sequence& sequence : rules_[index].alternatives) {
      Waiting& waiting = alternatives.emplace_back(Waiting{index});
      for (const Symbol& symbol : sequence) {
        if (needs_rule(symbol)) {
          ++waiting.missing;
          users[symbol.rule].push_back(alternatives.size() - 1);
        }
      }
      if (waiting.missing == 0) {
        ready.push_back(index);
      }
    }
  }
  std::vector<bool> productive(rules_.size());
  for (size_t next = 0; next < ready.size(); ++next) {
    productive[ready[next]] = true;
    for (const size_t user : std::exchange(users[ready[next]], {})) {
      if (--alternatives[user].missing == 0) {
        ready.push_back(alternatives[user].rule);
      }
    }
  }
  return productive;
}

/// The innermost place that is to blame, by way of each rule's first alternative.
std::string Grammar::place_of_failure(int rule, const std::vector<bool>& productive) const {
  const auto fails = [&](const Symbol& symbol) {
    return needs_rule(symbol) && !productive[symbol.rule];
  };
  std::string place;
  for (std::set<int> seen; seen.insert(rule).second;) {
    const Rule& failed = rules_[rule];
    place = failed.place.empty() ? place : failed.place;
    if (!failed.alternatives.empty()) {
      rule = std::ranges::find_if(failed.alternatives[0], fails)->rule;
    }
  }
  return place;
}

/// XGrammar unrolls repetitions, and copies a rule of terminals to where it starts a sequence.
void Grammar::require_small_expansion() const {
  constexpr int64_t kMostUnrolled = 128;
  std::vector<size_t> copied(rules_.size());  // the size of such a rule
  std::vector<size_t> copies(rules_.size());  // and how many sequences it makes of one
  for (size_t index = 0; index < rules_.size(); ++index) {
    bool terminals = true;
    for (const Sequence& sequence : rules_[index].alternatives) {
      terminals &= !sequence.empty();
      for (const Symbol& symbol : sequence) {
        terminals &= symbol.rule == Symbol::kTerminal;
        copied[index] += symbol.ebnf.size();
      }
    }
    copied[index] *= terminals ? 1 : 0;
    copies[index] = terminals ? rules_[index].alternatives.size() : 1;
  }
  size_t size = 0;
  std::set<std::string> repetitions;  // equal ones are unrolled once
  for (const Rule& each : rules_) {
    for (const Sequence& sequence : each.alternatives) {
      size_t own = 0;
      for (const Symbol& symbol : sequence) {
        const Counts counts = symbol.counts;
        const int64_t unrolled = counts.bounded() ? counts.most : counts.least;
        const size_t body =
            symbol.rule == Symbol::kTerminal ? symbol.ebnf.size() : copied[symbol.rule];
        if (unrolled > 1 && repetitions.insert(symbol.ebnf + repetition_suffix(counts)).second) {
          size += std::min(unrolled, kMostUnrolled) * (body + kSymbolSize);
        } else if (counts.least != 1 || counts.most != 1) {
          size += body;
        }
        own += symbol.ebnf.size();
      }
      const int first = sequence.empty() ? Symbol::kTerminal : sequence[0].rule;
      size += first == Symbol::kTerminal ? own : copied[first] + copies[first] * own;
    }
  }
  require_small(size);
}

std::string Grammar::ebnf(const Symbol& root) const {
  require_small_expansion();
  const std::vector<bool> productive = productive_rules();
  for (const int index : required_) {
    if (!productive[index]) {
      throw Error(TENON_INVALID_ARGUMENT,
                  place_of_failure(index, productive) + ": nothing satisfies it");
    }
  }
  std::string written = "root ::= " + root.ebnf + "\n";
  for (size_t index = 0; index < rules_.size(); ++index) {
    std::string body;
    for (const Sequence& sequence : rules_[index].alternatives) {
      const std::string alternative = sequence_ebnf(sequence, productive);
      body += (body.empty() || alternative.empty() ? "" : " |") + alternative;
    }
    written += body.empty() ? "" : "r" + std::to_string(index) + " ::=" + body + "\n";
  }
  return written;
}

}  // namespace tenon::models::constraints
