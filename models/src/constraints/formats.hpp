// The formats of strings that JSON Schema defines.
#pragma once

#include <optional>
#include <string>

namespace tenon::models::constraints {

/// A regex for the usual ways to write that format. Nothing for a name that the standard lacks,
/// which is only an annotation. A format that no regex describes is Unenforceable.
std::optional<std::string> format_pattern(std::string_view format);

}  // namespace tenon::models::constraints
