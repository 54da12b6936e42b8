// A context-free grammar, which is built here and handed to XGrammar as EBNF.
#pragma once

#include <map>

#include "constraints/automaton.hpp"

namespace tenon::models::constraints {

/// A terminal, or a reference to a rule.
struct Symbol {
  static constexpr int kTerminal = -1;

  static Symbol literal(std::string_view utf8);
  static Symbol token(int32_t id);
  /// XGrammar repeats it in its own way, which is fast for characters. It is not yet repeated.
  Symbol times(Counts repeats) const { return {ebnf, rule, repeats}; }

  std::string ebnf;
  int rule = kTerminal;
  Counts counts{1, 1};
};

using Sequence = std::vector<Symbol>;
Sequence operator+(Sequence left, const Sequence& right);

/// An error is Unenforceable.
class Grammar {
 public:
  /// A rule without alternatives. An error about it names `place`.
  Symbol rule(std::string place = "");
  void add(const Symbol& rule, Sequence alternative);
  Symbol choice(std::vector<Sequence> alternatives);
  /// The rule of that name, which `define` fills at its first use.
  Symbol shared(const std::string& name, const std::function<void(const Symbol&)>& define);

  Symbol characters(const Characters& set);
  /// Adds each alternative of `source` to `rule`, with `then` after it.
  void add_each(const Symbol& rule, const Symbol& source, const Symbol& then);

  /// For a rule, with a number of rules that grows as the logarithm of the counts.
  Sequence repeat(const Symbol& item, Counts counts);

  /// The ways to write a character of a set.
  using Spelling = std::function<std::vector<Sequence>(const Characters&)>;
  /// A text that the automaton accepts, and then `end`.
  Symbol texts(const Automaton& automaton, const Sequence& end, const Spelling& spelling = {});

  /// Makes it an error if no text matches this rule.
  void require_match(const Symbol& rule) { required_.push_back(rule.rule); }
  /// Leaves out the alternatives that no text completes, so that a model cannot stray into one.
  std::string ebnf(const Symbol& root) const;

  Budget budget;

 private:
  struct Rule {
    std::string place;
    std::vector<Sequence> alternatives{};
  };

  Symbol exactly(const Symbol& item, int64_t count);
  Symbol at_most(const Symbol& item, int64_t count);
  std::vector<bool> productive_rules() const;
  std::string place_of_failure(int rule, const std::vector<bool>& productive) const;
  void require_small_expansion() const;

  std::vector<Rule> rules_;
  std::map<std::string, Symbol> shared_;
  std::vector<int> required_;
  size_t size_ = 0;
};

}  // namespace tenon::models::constraints
