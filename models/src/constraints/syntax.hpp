// How each syntax spells strings, names and punctuation.
#pragma once

#include "constraints/grammar.hpp"
#include "replies/format.hpp"

namespace tenon::models::constraints {

enum class Syntax {
  Json,
  Gemma,         // JSON with bare names, and strings without escapes between markers
  XmlArguments,  // an object, as Qwen's <parameter=name> elements, or GLM's <arg_value>
  XmlValue,      // what one of those holds, and its end: a bare string, or else JSON
  Keywords,      // an object, as (name=value, ...) with values in JSON
};

/// Around and between the items of an array, or the members of an object.
struct Punctuation {
  Sequence open;
  Sequence separator;
  Sequence close;
  Sequence empty;
};

class Speller {
 public:
  Speller(Grammar& grammar, const ReplyFormat& format) : grammar_(grammar), format_(format) {}

  /// Text in which the format's markers are its special tokens.
  Sequence markers(std::string_view spelled) const;
  /// The texts in which a reader would not find the marker.
  Automaton texts_without(std::string_view marker);

  Punctuation punctuation(Syntax syntax, std::string_view brackets);
  /// Null, a boolean, a number or a string. It matches nothing if the syntax cannot spell it.
  Symbol scalar(Syntax syntax, const OrderedJson& value);
  Symbol strings(Syntax syntax, const Automaton& texts);
  Symbol any_json_string();
  /// Much faster than an automaton of that many states, but without escapes or line breaks.
  Symbol counted_strings(Syntax syntax, Counts length);
  /// What stands before a member's value.
  Sequence name(Syntax syntax, const std::string& spelled);
  Sequence names(Syntax syntax, const Automaton& texts);
  /// What stands after a value that is no string.
  Sequence value_end(Syntax syntax) const;

 private:
  Symbol white_space();
  Sequence colon();
  /// The marker that a bare string must not spell.
  std::string_view string_end(Syntax syntax) const;
  /// What stands before and after a bare name.
  std::pair<Sequence, Sequence> around_name(Syntax syntax) const;
  std::vector<Sequence> json_characters(const Characters& set);

  Grammar& grammar_;
  const ReplyFormat& format_;
};

}  // namespace tenon::models::constraints
