// JSON that a caller gives. Its members keep their order, because a template prints them.
#pragma once

#include <nlohmann/json.hpp>

namespace tenon::models {

using OrderedJson = nlohmann::ordered_json;

/// An object, of bounded depth. An error is INVALID_ARGUMENT, and starts with `what`.
OrderedJson parse_ordered(std::string_view json, const std::string& what);

}  // namespace tenon::models
