// From a JSON Schema to the rules of its values.
#pragma once

#include "constraints/syntax.hpp"

namespace tenon::models::constraints {

/// Each text of the result is a value that satisfies the schema. `name` starts each error.
Symbol add_values(const OrderedJson& schema, const std::string& name, Grammar& grammar,
                  Speller& speller);
/// The same for a tool's arguments, which are an object.
Symbol add_arguments(const Tool& tool, Syntax syntax, Grammar& grammar, Speller& speller);

}  // namespace tenon::models::constraints
