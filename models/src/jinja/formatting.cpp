#include "jinja/formatting.hpp"

#include "jinja/access.hpp"
#include "jinja/field.hpp"
#include "jinja/numbers.hpp"
#include "jinja/printing.hpp"

namespace tenon::models::jinja {
namespace {

/// Takes what stands before any of `ends`.
std::string_view take_until(std::string_view& rest, std::string_view ends) {
  const std::string_view taken = rest.substr(0, rest.find_first_of(ends));
  Budget::spend(1 + taken.size() / 8);
  rest.remove_prefix(taken.size());
  return taken;
}

/// Copies what stands before any of `ends` from the end of the pattern, which `rest` is.
void copy_until(const Text& pattern, std::string_view& rest, std::string_view ends, Text& output) {
  const size_t start = pattern.size() - rest.size();
  output.append(pattern, start, take_until(rest, ends).size());
}

/// What follows a % and its key.
Field take_conversion(std::string_view& rest) {
  Field field;
  field.alignment = '>';
  bool zeros = false;
  while (const char flag = take_any(rest, "-+ #0")) {
    field.alignment = flag == '-' ? '<' : field.alignment;
    field.sign = flag == '+' || (flag == ' ' && field.sign != '+') ? flag : field.sign;
    field.alternate = field.alternate || flag == '#';
    zeros = zeros || flag == '0';
  }
  field.width = take_count(rest).value_or(0);
  field.precision = take_any(rest, ".") != 0 ? take_count(rest).value_or(0) : -1;
  field.type = take_any(rest, "srcdiuoxXeEfFgG");
  if (field.type == 0) {
    fail("a % in the format is followed by no known type");
  }
  if (zeros && field.alignment == '>' && field.type != 's' && field.type != 'r') {
    field.fill = Text("0");
    field.alignment = '=';
  }
  return field;
}

Text converted(const Value& value, Field field) {
  const char type = field.type;
  if (type == 's' || type == 'r' || (type == 'c' && value.is(Kind::String))) {
    field.type = 's';
    return field_text(type == 'r' ? representation(value) : as_string(value), field);
  }
  if (type == 'd' || type == 'i' || type == 'u') {
    field.type = 'd';
    return field_text(truncated(value), field);
  }
  return field_text(value, field);
}

/// What follows the colon in braces. `origin` is that of its fill.
Field specified(std::string_view rest, bool for_number, Origin origin) {
  constexpr std::string_view kAlignments = "<>^=";
  Field field;
  const size_t first = rest.empty() ? 0 : character_bytes(rest[0]);
  const bool has_fill = rest.size() > first && kAlignments.find(rest[first]) != kNowhere;
  if (has_fill) {
    field.fill = Text(rest.substr(0, first), origin);
    rest.remove_prefix(first);
  }
  field.alignment = take_any(rest, kAlignments);
  if (const char sign = take_any(rest, "+- ")) {
    field.sign = sign;
  }
  field.alternate = take_any(rest, "#") != 0;
  if (!has_fill && take_any(rest, "0") != 0) {
    field.fill = Text("0");
    field.alignment = field.alignment == 0 && for_number ? '=' : field.alignment;
  }
  field.width = take_count(rest).value_or(0);
  field.grouping = take_any(rest, ",_");
  field.precision = take_any(rest, ".") != 0 ? take_count(rest).value_or(0) : -1;
  field.type = take_any(rest, "sbcdoxXeEfFgG%");
  if (!rest.empty()) {
    fail("the format has an unknown part '", rest, "'");
  }
  return field;
}

class BraceFormatter {
 public:
  explicit BraceFormatter(const Arguments& arguments) : arguments_(arguments) {}

  Text format(const Text& pattern) {
    Budget::descend();
    Text output;
    std::string_view rest = pattern.view();
    for (copy_until(pattern, rest, "{}", output); !rest.empty();
         copy_until(pattern, rest, "{}", output)) {
      const size_t start = pattern.size() - rest.size();
      const bool doubled = rest.starts_with("{{") || rest.starts_with("}}");
      const size_t size = doubled ? 2 : size_in_braces(rest);
      output.append(doubled ? pattern.part(start, 1) : filled(pattern.part(start + 1, size - 2)));
      rest.remove_prefix(size);
    }
    return output;
  }

 private:
  static size_t size_in_braces(std::string_view rest) {
    int64_t open = 0;
    for (size_t at = 0; at < rest.size() && rest[0] == '{'; ++at) {
      open += rest[at] == '{' ? 1 : rest[at] == '}' ? -1 : 0;
      if (open == 0) {
        return at + 1;
      }
    }
    fail("a brace in the format has no partner");
  }

  static Value key_of(std::string_view word) {
    std::string_view rest = word;
    const std::optional<int64_t> index = take_count(rest);
    return index && rest.empty() ? Value(*index) : Value(Text(word));
  }

  Value argument(std::string_view name) {
    const Value key = name.empty() ? Value(next_++) : key_of(name);
    if (key.is_whole() && key.integer() < std::ssize(arguments_.positional)) {
      return arguments_.positional[key.integer()];
    }
    if (const Value* found = arguments_.named.find(key)) {
      return *found;
    }
    fail("the format has no argument for {", name, "}");
  }

  /// Takes a name such as `0`, `user.name` or `parts[1]`.
  Value take_value(std::string_view& rest) {
    Value value = argument(take_until(rest, ".[!:"));
    while (const char mark = take_any(rest, ".[")) {
      value = mark == '.' ? attribute_of(value, Text(take_until(rest, ".[!:")))
                          : item_of(value, key_of(take_until(rest, "]")));
      take_any(rest, "]");
    }
    return value;
  }

  Text filled(const Text& inside) {
    std::string_view rest = inside.view();
    Value value = take_value(rest);
    if (take_any(rest, "!") != 0) {
      value = take_any(rest, "rs") == 'r' ? representation(value) : as_string(value);
    }
    if (take_any(rest, ":") == 0 && !rest.empty()) {
      fail("the format has an unknown part '", rest, "'");
    }
    if (rest.empty()) {
      return as_string(value).text();
    }
    const Text specification = format(inside.part(inside.size() - rest.size()));
    return field_text(
        value, specified(specification.view(), value.is_number(), specification.least_trusted()));
  }

  const Arguments& arguments_;
  int64_t next_ = 0;
};

}  // namespace

Text percent_formatted(const Text& pattern, const Value& values) {
  const List given = values.is(Kind::Tuple) ? values.elements() : List(1, values);
  size_t used = 0;
  const auto take_value = [&](std::string_view& rest) {
    if (take_any(rest, "(") != 0) {
      const Value key = Text(take_until(rest, ")"));
      take_any(rest, ")");
      const Value* found = values.dict().find(key);
      return found != nullptr ? *found : Value::undefined_member(values, key).defined();
    }
    if (used == given.size()) {
      fail("the format has too few values");
    }
    return given[used++];
  };
  Text output;
  std::string_view rest = pattern.view();
  for (copy_until(pattern, rest, "%", output); take_any(rest, "%") != 0;
       copy_until(pattern, rest, "%", output)) {
    if (take_any(rest, "%") != 0) {
      output.append(pattern, pattern.size() - rest.size() - 1, 1);
    } else {
      const Value value = take_value(rest);
      output.append(converted(value, take_conversion(rest)));
    }
  }
  // Python takes whatever has items for a mapping, which need not be used.
  const bool has_items =
      values.is(Kind::Dict) || values.is(Kind::List) || values.is(Kind::Undefined);
  if (used < given.size() && !has_items) {
    fail("the format has too many values");
  }
  return output;
}

Text brace_formatted(const Text& pattern, const Arguments& arguments) {
  return BraceFormatter(arguments).format(pattern);
}

}  // namespace tenon::models::jinja
