// The filters, tests, methods and functions that a template finds. Each is one row of a table.
#pragma once

#include <deque>

#include "jinja/arguments.hpp"

namespace tenon::models::jinja {

/// `subject` is what is filtered or tested, or whose method is called.
using Builtin = Value (*)(const Value& subject, Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin call;
};
using Builtins = std::span<const NamedBuiltin>;

/// Makes a builtin of a function that takes no more than its subject.
template <auto kFunction>
Value without_arguments(const Value& subject, Arguments& arguments) {
  arguments.require_none();
  return kFunction(subject);
}

Builtins text_filters();
Builtins sequence_filters();
Builtins value_filters();
Builtins builtin_tests();
Builtins string_methods();
Builtins sequence_methods();
Builtins dict_methods();

/// Null for a name that is unknown.
Builtin find_filter(std::string_view name);
Builtin find_test(std::string_view name);
/// A function that is bound to `owner`. A method that would change its owner is undefined.
std::optional<Value> method_of(const Value& owner, std::string_view name);

/// The members of each namespace of one rendering.
using Namespaces = std::deque<Dict, Metered<Dict>>;
std::optional<Value> global_function(std::string_view name, Namespaces& namespaces);

}  // namespace tenon::models::jinja
