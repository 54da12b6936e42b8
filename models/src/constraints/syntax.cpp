#include "constraints/syntax.hpp"

#include "constraints/regex.hpp"

namespace tenon::models::constraints {
namespace {

constexpr std::string_view kBareName = "[\\w.-]+";

Sequence spell(std::string_view literal) { return {Symbol::literal(literal)}; }

/// GLM 4.6 writes one after each element, and GLM 4.7 does not.
Sequence optional_line_break() { return {Symbol::literal("\n").times({0, 1})}; }

/// Those that a JSON string holds only as escapes.
Characters escaped_characters() { return Characters({{0, 0x1f}, {'"', '"'}, {'\\', '\\'}}); }

bool spells(std::string_view whole, std::string_view part) {
  return whole.find(part) != std::string_view::npos;
}

}  // namespace

Sequence Speller::markers(std::string_view spelled) const {
  const std::string marked = format_.marked(spelled);
  Sequence all;
  for (std::string_view rest = marked; !rest.empty();) {
    size_t bytes = std::min(rest.find(kSpecialMark), rest.size());
    if (bytes > 0) {
      all.push_back(Symbol::literal(rest.substr(0, bytes)));
    }
    for (const auto& [spelling, token] : format_.specials) {
      if (bytes == 0 && rest.substr(1).starts_with(spelling)) {
        all.push_back(Symbol::token(token));
        bytes = 1 + spelling.size();
      }
    }
    rest.remove_prefix(bytes);
  }
  return all;
}

Automaton Speller::texts_without(std::string_view marker) {
  if (format_.specials.contains(marker)) {
    return any_text();
  }
  Budget& budget = grammar_.budget;
  return difference(any_text(), partial_matches(regex_literal(marker), budget), budget);
}

/// Enough to indent, and too little for a model to loop in.
Symbol Speller::white_space() {
  return grammar_.shared("white space", [&](const Symbol& space) {
    constexpr int kMostIndent = 32;
    grammar_.add(space, {});
    grammar_.add(space, spell(" "));
    grammar_.add(space, {Symbol::literal("\n"),
                         grammar_.characters(Characters::of(U" \t")).times({0, kMostIndent})});
  });
}

Sequence Speller::colon() { return {Symbol::literal(":"), Symbol::literal(" ").times({0, 1})}; }

Punctuation Speller::punctuation(Syntax syntax, std::string_view brackets) {
  if (syntax == Syntax::XmlArguments) {
    return {};
  }
  if (syntax == Syntax::Keywords) {
    return {spell("("), spell(", "), spell(")"), spell("()")};
  }
  const Sequence space = syntax == Syntax::Gemma ? Sequence() : Sequence{white_space()};
  return {.open = spell(brackets.substr(0, 1)) + space,
          .separator = spell(",") + space,
          .close = space + spell(brackets.substr(1)) + value_end(syntax),
          .empty = spell(brackets) + value_end(syntax)};
}

std::string_view Speller::string_end(Syntax syntax) const {
  if (syntax == Syntax::Gemma) {
    return kGemmaQuote;
  }
  return format_.calls == CallFormat::Glm ? "</arg_value>" : "</parameter>";
}

Sequence Speller::value_end(Syntax syntax) const {
  if (syntax != Syntax::XmlValue) {
    return {};
  }
  return format_.calls == CallFormat::Glm ? markers(string_end(syntax)) + optional_line_break()
                                          : spell(text("\n", string_end(syntax), "\n"));
}

std::pair<Sequence, Sequence> Speller::around_name(Syntax syntax) const {
  if (syntax != Syntax::XmlArguments) {
    return {{}, spell(syntax == Syntax::Gemma ? ":" : "=")};
  }
  if (format_.calls == CallFormat::Glm) {
    return {markers("<arg_key>"),
            markers("</arg_key>") + optional_line_break() + markers("<arg_value>")};
  }
  return {spell("<parameter="), spell(">\n")};
}

Symbol Speller::scalar(Syntax syntax, const OrderedJson& value) {
  if (syntax == Syntax::Json) {
    return Symbol::literal(value.dump());
  }
  if (!value.is_string()) {
    Symbol ways = grammar_.choice({spell(value.dump()) + value_end(syntax)});
    // As these formats' templates write them.
    if (value.is_null() || (value.is_boolean() && syntax == Syntax::XmlValue)) {
      const char* word = value.is_null() ? "None" : value == true ? "True" : "False";
      grammar_.add(ways, spell(word) + value_end(syntax));
    }
    return ways;
  }
  const auto string = value.get<std::string_view>();
  if (spells(string, string_end(syntax))) {
    return grammar_.rule();
  }
  const Sequence quote = syntax == Syntax::Gemma ? markers(kGemmaQuote) : Sequence();
  return grammar_.choice({quote + spell(string) + quote + value_end(syntax)});
}

std::vector<Sequence> Speller::json_characters(const Characters& set) {
  constexpr std::u32string_view kEscaped = U"\"\\\b\f\n\r\t";
  constexpr std::u32string_view kLetters = U"\"\\bfnrt";
  std::vector<Sequence> ways;
  if (const Characters plain = set - escaped_characters(); !plain.empty()) {
    ways.push_back({grammar_.characters(plain)});
  }
  std::u32string letters;
  for (size_t index = 0; index < kEscaped.size(); ++index) {
    letters.append(set.contains(kEscaped[index]) ? 1 : 0, kLetters[index]);
  }
  if (!letters.empty()) {
    ways.push_back({Symbol::literal("\\"), grammar_.characters(Characters::of(letters))});
  }
  if (ways.empty()) {  // other control characters are written only where one must be
    const std::string quoted = OrderedJson(std::string(1, set.ranges()[0].first)).dump();
    ways.push_back(spell(quoted.substr(1, quoted.size() - 2)));
  }
  return ways;
}

Symbol Speller::strings(Syntax syntax, const Automaton& texts) {
  if (syntax == Syntax::Json) {
    const auto spelling = [&](const Characters& set) { return json_characters(set); };
    return grammar_.choice({{Symbol::literal("\""), grammar_.texts(texts, spell("\""), spelling)}});
  }
  const Sequence quote = syntax == Syntax::Gemma ? markers(kGemmaQuote) : Sequence();
  const Automaton bare = intersection(texts, texts_without(string_end(syntax)), grammar_.budget);
  return grammar_.choice({quote + Sequence{grammar_.texts(bare, quote + value_end(syntax))}});
}

/// One rule that ends in itself is the form that XGrammar matches fastest.
Symbol Speller::any_json_string() {
  constexpr std::string_view kEscape =
      R"(["\\/bfnrt]|u([0-9a-cA-CefEF][0-9a-fA-F]|[dD][0-7])[0-9a-fA-F]{2})"
      R"(|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})";
  return grammar_.shared("JSON string", [&](const Symbol& string) {
    const Symbol rest = grammar_.rule();
    const Symbol escape = grammar_.texts(full_matches(kEscape, grammar_.budget), {rest});
    grammar_.add(rest, spell("\""));
    grammar_.add(rest, {grammar_.characters(~escaped_characters()), rest});
    grammar_.add(rest, {Symbol::literal("\\"), escape});
    grammar_.add(string, {Symbol::literal("\""), rest});
  });
}

Symbol Speller::counted_strings(Syntax syntax, Counts length) {
  const bool json = syntax == Syntax::Json;
  const Characters excluded = json ? escaped_characters() : Characters::of(U"\n<");
  const Sequence quote = json ? spell("\"") : Sequence();
  return grammar_.choice(
      {quote + Sequence{grammar_.characters(~excluded).times(length)} + quote + value_end(syntax)});
}

Sequence Speller::name(Syntax syntax, const std::string& spelled) {
  if (syntax == Syntax::XmlArguments || syntax == Syntax::Keywords) {
    const bool readable =
        syntax == Syntax::XmlArguments
            ? !spells(spelled, ">")
            : !spelled.empty() && spelled.find_first_of(kKeywordEnds) == std::string::npos;
    const auto [before, after] = around_name(syntax);
    return readable ? before + spell(spelled) + after : Sequence{grammar_.rule()};
  }
  if (syntax != Syntax::Gemma) {
    return spell(OrderedJson(spelled).dump()) + colon();
  }
  const bool bare = !spelled.empty() && spelled.find_first_of(" \t\r\n:<}") == std::string::npos;
  return bare ? spell(spelled + ":") : Sequence{scalar(syntax, spelled)} + spell(":");
}

Sequence Speller::names(Syntax syntax, const Automaton& texts) {
  if (syntax == Syntax::Json || syntax == Syntax::XmlValue) {
    const bool any = difference(any_text(), texts, grammar_.budget).states.empty();
    return Sequence{any ? any_json_string() : strings(Syntax::Json, texts)} + colon();
  }
  const Automaton bare =
      intersection(texts, full_matches(kBareName, grammar_.budget), grammar_.budget);
  const auto [before, after] = around_name(syntax);
  return before + Sequence{grammar_.texts(bare, after)};
}

}  // namespace tenon::models::constraints
