#include "jinja/builtins.hpp"

#include <algorithm>

namespace tenon::models::jinja {
namespace {

const NamedBuiltin* find_row(Builtins table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &NamedBuiltin::name);
  return found == table.end() ? nullptr : &*found;
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool changes_its_owner(const Value& owner, std::string_view name) {
  if (owner.is(Kind::Dict)) {
    return is_among(name, {"clear", "pop", "popitem", "setdefault", "update"});
  }
  return owner.is(Kind::List) && is_among(name, {"append", "clear", "extend", "insert", "pop",
                                                 "remove", "reverse", "sort"});
}

Value call_method(const NamedBuiltin& method, const Value& owner, Arguments& arguments) {
  arguments.callee = method.name;
  if (!arguments.named.entries().empty() &&
      !is_among(method.name, {"format", "split", "rsplit", "splitlines", "expandtabs"})) {
    fail(method.name, " takes no arguments by name");
  }
  const Value result = method.call(owner, arguments);
  return owner.is_markup() && result.is(Kind::String) ? result.marked() : result;
}

}  // namespace

Builtin find_filter(std::string_view name) {
  for (const Builtins table : {value_filters(), text_filters(), sequence_filters()}) {
    if (const NamedBuiltin* row = find_row(table, name)) {
      return row->call;
    }
  }
  return nullptr;
}

Builtin find_test(std::string_view name) {
  const NamedBuiltin* row = find_row(builtin_tests(), name);
  return row != nullptr ? row->call : nullptr;
}

std::optional<Value> method_of(const Value& owner, std::string_view name) {
  if (changes_its_owner(owner, name)) {
    return Value::undefined("'" + std::string(name) + "' would change " +
                            std::string(owner.description()) +
                            ", which a chat template may not do");
  }
  const NamedBuiltin* method = find_row(owner.is(Kind::String) ? string_methods()
                                        : owner.is(Kind::Dict) ? dict_methods()
                                        : owner.is_indexed()   ? sequence_methods()
                                                               : Builtins(),
                                        name);
  if (method == nullptr) {
    return std::nullopt;
  }
  return Value::function(
      [method, owner](Arguments& arguments) { return call_method(*method, owner, arguments); },
      owner);
}

}  // namespace tenon::models::jinja
