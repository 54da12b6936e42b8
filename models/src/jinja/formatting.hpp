// Python's two ways to fill values into a string.
#pragma once

#include "jinja/arguments.hpp"

namespace tenon::models::jinja {

/// `pattern % values`, which are a tuple, a dict or one value.
Text percent_formatted(const Text& pattern, const Value& values);
/// `pattern.format(...)`
Text brace_formatted(const Text& pattern, const Arguments& arguments);

}  // namespace tenon::models::jinja
