// The filters that give text.
#include <utility>

#include "jinja/access.hpp"
#include "jinja/builtins.hpp"
#include "jinja/formatting.hpp"
#include "jinja/operators.hpp"
#include "jinja/printing.hpp"
#include "jinja/strings.hpp"
#include "jinja/wrapping.hpp"

namespace tenon::models::jinja {
namespace {

/// Markup stays markup.
Value in_place_of(const Value& subject, Text text) {
  return Value(std::move(text)).marked(subject.is_markup());
}

/// A string, or a number of spaces.
Text indentation(const Value& width) {
  return width.is(Kind::String) ? width.text() : repeated(Text(" "), width.integer());
}

template <Text (*kChange)(const Text&)>
Value changing_filter(const Value& subject, Arguments& arguments) {
  arguments.require_none();
  return in_place_of(subject, kChange(as_string(subject).text()));
}

Value safe_filter(const Value& subject) { return as_string(subject).marked(); }

Value forceescape_filter(const Value& subject) {
  return as_markup(as_string(subject).marked(false));
}

Value trim_filter(const Value& subject, Arguments& arguments) {
  const auto [characters] = arguments.bind({{"chars", Value()}});
  return in_place_of(subject,
                     stripped(as_string(subject).text(), Side::Both, characters.text_or_null()));
}

Value center_filter(const Value& subject, Arguments& arguments) {
  const auto [width] = arguments.bind({{"width", 80}});
  return in_place_of(subject, padded(as_string(subject).text(), width.integer(), Side::Both));
}

Value replace_filter(const Value& subject, Arguments& arguments) {
  const auto [old, replacement, most] = arguments.bind({{"old"}, {"new"}, {"count", Value()}});
  return replaced(as_string(subject).text(), as_string(old).text(), as_string(replacement).text(),
                  most.is(Kind::None) ? -1 : most.integer());
}

/// Unlike Python's method, it starts a word only after white space, a hyphen or a bracket.
Value title_filter(const Value& subject) {
  const Value string = as_string(subject);
  Text titled;
  bool starts_word = true;
  string.text().each_character([&](char32_t code, size_t start, size_t) {
    titled.append(starts_word ? upper_of(code) : lower_of(code), string.text().origin(start));
    starts_word = is_space(code) || std::u32string_view(U"-({[<").find(code) != kNowhere;
  });
  return titled;
}

Value format_filter(const Value& subject, Arguments& arguments) {
  const bool by_name = !arguments.named.entries().empty();
  if (by_name && !arguments.positional.empty()) {
    fail("format takes its arguments by position or by name, and not both");
  }
  return percent_formatted(
      as_string(subject).text(),
      by_name ? Value(arguments.named) : Value(arguments.positional, Kind::Tuple));
}

Value indent_filter(const Value& subject, Arguments& arguments) {
  const auto [width, first, blank] =
      arguments.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const Text margin = indentation(width);
  const Texts lines = lines_of(Text(subject.text()).append("\n"));
  Text indented;
  for (const Text& line : lines) {
    const bool is_first = &line == lines.data();
    indented.append(is_first ? "" : "\n");
    if (is_first ? first.holds() : blank.holds() || !line.empty()) {
      indented.append(margin);
    }
    indented.append(line);
  }
  return in_place_of(subject, std::move(indented));
}

Value truncate_filter(const Value& subject, Arguments& arguments) {
  const auto [length, cuts_words, end, leeway] =
      arguments.bind({{"length", 255}, {"killwords", false}, {"end", "..."}, {"leeway", Value()}});
  const Value room = operate(Operator::Subtract, length, length_of(end));
  const Value allowance = leeway.is(Kind::None) ? Value(5) : leeway;
  if (room.integer() < 0 || allowance.integer() < 0) {
    fail("truncate needs room for its end, and a leeway that is not negative");
  }
  if (std::cmp_less_equal(length_of(subject),
                          operate(Operator::Add, length, allowance).integer())) {
    return subject;
  }
  Text kept = slice_of(subject, {}, room, {}).text();
  if (!cuts_words.holds()) {
    kept = kept.part(0, find_last(kept.view(), " "));
  }
  return kept.append(end.text());
}

Value wordcount_filter(const Value& subject) {
  int64_t words = 0;
  bool in_word = false;
  as_string(subject).text().each_character([&](char32_t code, size_t, size_t) {
    const bool was_in_word = std::exchange(in_word, code == '_' || is_alphanumeric(code));
    words += in_word && !was_in_word ? 1 : 0;
  });
  return words;
}

Value wordwrap_filter(const Value& subject, Arguments& arguments) {
  const auto [width, breaks_words, line_end, breaks_at_hyphens] =
      arguments.bind({{"width", 79},
                      {"break_long_words", true},
                      {"wrapstring", Value()},
                      {"break_on_hyphens", true}});
  const Text separator = line_end.is(Kind::None) ? Text("\n") : line_end.text();
  const Wrapping rules{width.integer(), breaks_words.holds(), breaks_at_hyphens.holds()};
  Texts paragraphs = lines_of(subject.text());
  for (Text& paragraph : paragraphs) {
    paragraph = joined(wrapped(paragraph, rules), separator);
  }
  return joined(paragraphs, separator);
}

Text url_quoted(const Value& value, bool in_query) {
  const Value string = as_string(value);
  const std::string_view kept = in_query ? "_.-~" : "_.-~/";
  Text quoted;
  Budget::spend(string.text().size());
  for (size_t at = 0; at < string.text().size(); ++at) {
    const char each = string.view()[at];
    const auto byte = static_cast<uint8_t>(each);
    const Origin origin = string.text().origin(at);
    if ((byte < 0x80 && is_alphanumeric(byte)) || kept.find(each) != kNowhere) {
      quoted.append(string.text(), at, 1);
    } else if (each == ' ' && in_query) {
      quoted.append("+", origin);
    } else {
      quoted.append(upper_cased(Text("%" + hexadecimal(byte, 2), origin)));
    }
  }
  return quoted;
}

Value urlencode_filter(const Value& subject) {
  if (subject.is(Kind::String) || !is_iterable(subject)) {
    return url_quoted(subject, false);
  }
  Texts parts;
  for (const Value& pair : Elements(subject.is(Kind::Dict) ? pairs_of(subject.dict()) : subject)) {
    const List both = unpacked(pair, 2);
    parts.push_back(url_quoted(both[0], true).append("=").append(url_quoted(both[1], true)));
  }
  return joined(parts, Text("&"));
}

/// transformers' own, which unlike Jinja's escapes nothing for HTML and sorts no keys.
Value tojson_filter(const Value& subject, Arguments& arguments) {
  const auto [ensure_ascii, indent, separators, sort_keys] =
      arguments.bind({{"ensure_ascii", false},
                      {"indent", Value()},
                      {"separators", Value()},
                      {"sort_keys", false}});
  JsonStyle style;
  style.ensure_ascii = ensure_ascii.holds();
  style.sort_keys = sort_keys.holds();
  if (!indent.is(Kind::None)) {
    style.indent = indentation(indent);
    style.item_separator = Text(",");
  }
  if (!separators.is(Kind::None)) {
    const List both = unpacked(separators, 2);
    style.item_separator = both[0].text();
    style.key_separator = both[1].text();
  }
  return json_text(subject, style);
}

}  // namespace

Builtins text_filters() {
  static constexpr NamedBuiltin kTable[] = {{"capitalize", changing_filter<capitalized>},
                                            {"center", center_filter},
                                            {"e", without_arguments<as_markup>},
                                            {"escape", without_arguments<as_markup>},
                                            {"forceescape", without_arguments<forceescape_filter>},
                                            {"format", format_filter},
                                            {"indent", indent_filter},
                                            {"lower", changing_filter<lower_cased>},
                                            {"replace", replace_filter},
                                            {"safe", without_arguments<safe_filter>},
                                            {"string", without_arguments<as_string>},
                                            {"title", without_arguments<title_filter>},
                                            {"tojson", tojson_filter},
                                            {"trim", trim_filter},
                                            {"truncate", truncate_filter},
                                            {"upper", changing_filter<upper_cased>},
                                            {"urlencode", without_arguments<urlencode_filter>},
                                            {"wordcount", without_arguments<wordcount_filter>},
                                            {"wordwrap", wordwrap_filter}};
  return kTable;
}

}  // namespace tenon::models::jinja
