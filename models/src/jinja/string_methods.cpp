// The methods of Python's strings.
#include <algorithm>

#include "jinja/access.hpp"
#include "jinja/builtins.hpp"
#include "jinja/formatting.hpp"
#include "jinja/strings.hpp"

namespace tenon::models::jinja {
namespace {

Value list_of_texts(Texts parts) {
  List list;
  for (Text& part : parts) {
    list.emplace_back(std::move(part));
  }
  return list;
}

template <Text (*kChange)(const Text&)>
Value changing_method(const Value& owner, Arguments& arguments) {
  arguments.require_none();
  return kChange(owner.text());
}

template <bool (*kTest)(char32_t), bool kIfEmpty = false>
Value every_character_method(const Value& owner, Arguments& arguments) {
  arguments.require_none();
  bool all = kIfEmpty || !owner.text().empty();
  owner.text().each_character([&](char32_t code, size_t, size_t) { all = all && kTest(code); });
  return all;
}

bool is_ascii(char32_t code) { return code < 0x80; }

template <bool (*kTest)(char32_t)>
Value every_cased_method(const Value& owner, Arguments& arguments) {
  arguments.require_none();
  return all_cased(owner.text(), kTest);
}

Value istitle_method(const Value& owner) {
  return all_cased(owner.text(), is_cased) && title_cased(owner.text()).view() == owner.view();
}

Value isidentifier_method(const Value& owner) {
  bool all = !owner.text().empty();
  owner.text().each_character([&](char32_t code, size_t start, size_t) {
    all = all && (code == '_' || is_letter(code) || (start > 0 && is_decimal(code)));
  });
  return all;
}

template <Side kSide>
Value strip_method(const Value& owner, Arguments& arguments) {
  const auto [characters] = arguments.bind({{"chars", Value()}});
  return stripped(owner.text(), kSide, characters.text_or_null());
}

template <Side kFrom>
Value split_method(const Value& owner, Arguments& arguments) {
  const auto [separator, most] = arguments.bind({{"sep", Value()}, {"maxsplit", -1}});
  return list_of_texts(split(owner.text(), separator.text_or_null(), most.integer(), kFrom));
}

Value splitlines_method(const Value& owner, Arguments& arguments) {
  const auto [keep_ends] = arguments.bind({{"keepends", false}});
  return list_of_texts(lines_of(owner.text(), keep_ends.holds()));
}

template <Side kFrom>
Value partition_method(const Value& owner, Arguments& arguments) {
  const Value separator = arguments.only("sep");
  const Texts parts = split(owner.text(), &separator.text(), 1, kFrom);
  if (parts.size() == 1) {
    return kFrom == Side::Left ? tuple_of({owner, "", ""}) : tuple_of({"", "", owner});
  }
  // The middle is the owner's, and has its origin.
  return tuple_of(
      {parts[0], owner.text().part(parts[0].size(), separator.text().size()), parts[1]});
}

/// The arguments of a search: what is sought, and the part of the owner to seek it in.
struct Search {
  Search(const Value& owner, const Arguments& arguments) {
    const auto [given, start, end] =
        arguments.bind({{"sub"}, {"start", Value()}, {"end", Value()}});
    sought = given;
    const auto place = [&](const Value& index) {
      const int64_t length = index.integer() < 0 ? static_cast<int64_t>(length_of(owner)) : 0;
      return owner.text().start_of(std::max<int64_t>(index.integer() + length, 0));
    };
    offset = start.is(Kind::None) ? 0 : place(start);
    within = owner.view().substr(0, end.is(Kind::None) ? kNowhere : place(end));
    within.remove_prefix(std::min(offset, within.size()));
  }

  Value sought;
  size_t offset;
  std::string_view within;
};

template <Side kSide>
Value has_end_method(const Value& owner, Arguments& arguments) {
  const Search search(owner, arguments);
  const auto fits = [&](const Value& end) {
    Budget::scan(end.text().size());
    return kSide == Side::Left ? search.within.starts_with(end.view())
                               : search.within.ends_with(end.view());
  };
  return search.sought.is(Kind::Tuple) ? std::ranges::any_of(search.sought.elements(), fits)
                                       : fits(search.sought);
}

template <Side kFrom, bool kRequired>
Value find_method(const Value& owner, Arguments& arguments) {
  const Search search(owner, arguments);
  const size_t at = kFrom == Side::Left ? find_first(search.within, search.sought.view())
                                        : find_last(search.within, search.sought.view());
  if (at == kNowhere && kRequired) {
    fail(arguments.callee, " did not find the substring");
  }
  return at == kNowhere ? Value(-1) : Value(owner.text().index_of(search.offset + at));
}

Value count_parts_method(const Value& owner, Arguments& arguments) {
  const Search search(owner, arguments);
  const std::string_view part = search.sought.view();
  if (part.empty()) {
    return Text(search.within).length() + 1;
  }
  size_t count = 0;
  for (size_t at = 0; (at = find_first(search.within, part, at)) != kNowhere; at += part.size()) {
    ++count;
  }
  return count;
}

Value removeprefix_method(const Value& owner, Arguments& arguments) {
  const Value prefix = arguments.only("prefix");
  return owner.text().part(owner.view().starts_with(prefix.view()) ? prefix.text().size() : 0);
}

Value removesuffix_method(const Value& owner, Arguments& arguments) {
  const Value suffix = arguments.only("suffix");
  const size_t cut = owner.view().ends_with(suffix.view()) ? suffix.text().size() : 0;
  return owner.text().part(0, owner.text().size() - cut);
}

Value replace_method(const Value& owner, Arguments& arguments) {
  const auto [old, replacement, most] = arguments.bind({{"old"}, {"new"}, {"count", -1}});
  return replaced(owner.text(), old.text(), replacement.text(), most.integer());
}

Value join_method(const Value& owner, Arguments& arguments) {
  Texts parts;
  for (const Value& part : Elements(arguments.only("iterable"))) {
    parts.push_back(part.text());
  }
  return joined(parts, owner.text());
}

template <Side kFilled>
Value justify_method(const Value& owner, Arguments& arguments) {
  const auto [width, fill] = arguments.bind({{"width"}, {"fillchar", " "}});
  if (fill.text().length() != 1) {
    fail(arguments.callee, " fills with exactly one character");
  }
  return padded(owner.text(), width.integer(), kFilled, fill.text());
}

Value zfill_method(const Value& owner, Arguments& arguments) {
  const int64_t width = std::max<int64_t>(arguments.only("width").integer(), 0);
  const int sign = owner.view().starts_with('-') || owner.view().starts_with('+') ? 1 : 0;
  const Text digits = padded(owner.text().part(sign), width - sign, Side::Left, Text("0"));
  return owner.text().part(0, sign).append(digits);
}

Value expandtabs_method(const Value& owner, Arguments& arguments) {
  const int64_t stop = arguments.bind({{"tabsize", 8}})[0].integer();
  Text expanded;
  int64_t column = 0;
  owner.text().each_character([&](char32_t code, size_t start, size_t bytes) {
    if (code != '\t') {
      expanded.append(owner.text(), start, bytes);
      column = code == '\n' || code == '\r' ? 0 : column + 1;
    } else if (stop > 0) {
      expanded.append(repeated(Text(" ", owner.text().origin(start)), stop - column % stop));
      column = 0;
    }
  });
  return expanded;
}

Value format_method(const Value& owner, Arguments& arguments) {
  return brace_formatted(owner.text(), arguments);
}

Value format_map_method(const Value& owner, Arguments& arguments) {
  return brace_formatted(owner.text(), {arguments.callee, {}, arguments.only("mapping").dict()});
}

}  // namespace

Builtins string_methods() {
  static constexpr NamedBuiltin kTable[] = {
      {"capitalize", changing_method<capitalized>},
      {"casefold", changing_method<case_folded>},
      {"center", justify_method<Side::Both>},
      {"count", count_parts_method},
      {"endswith", has_end_method<Side::Right>},
      {"expandtabs", expandtabs_method},
      {"find", find_method<Side::Left, false>},
      {"format", format_method},
      {"format_map", format_map_method},
      {"index", find_method<Side::Left, true>},
      {"isalnum", every_character_method<is_alphanumeric>},
      {"isalpha", every_character_method<is_letter>},
      {"isascii", every_character_method<is_ascii, true>},
      {"isdecimal", every_character_method<is_decimal>},
      {"isdigit", every_character_method<is_digit>},
      {"isidentifier", without_arguments<isidentifier_method>},
      {"islower", every_cased_method<is_lower>},
      {"isnumeric", every_character_method<is_numeric>},
      {"isprintable", every_character_method<is_printable, true>},
      {"isspace", every_character_method<is_space>},
      {"istitle", without_arguments<istitle_method>},
      {"isupper", every_cased_method<is_upper>},
      {"join", join_method},
      {"ljust", justify_method<Side::Right>},
      {"lower", changing_method<lower_cased>},
      {"lstrip", strip_method<Side::Left>},
      {"partition", partition_method<Side::Left>},
      {"removeprefix", removeprefix_method},
      {"removesuffix", removesuffix_method},
      {"replace", replace_method},
      {"rfind", find_method<Side::Right, false>},
      {"rindex", find_method<Side::Right, true>},
      {"rjust", justify_method<Side::Left>},
      {"rpartition", partition_method<Side::Right>},
      {"rsplit", split_method<Side::Right>},
      {"rstrip", strip_method<Side::Right>},
      {"split", split_method<Side::Left>},
      {"splitlines", splitlines_method},
      {"startswith", has_end_method<Side::Left>},
      {"strip", strip_method<Side::Both>},
      {"swapcase", changing_method<case_swapped>},
      {"title", changing_method<title_cased>},
      {"upper", changing_method<upper_cased>},
      {"zfill", zfill_method}};
  return kTable;
}

}  // namespace tenon::models::jinja
