// The types of JSON Schema, as sets.
#pragma once

#include <optional>

#include "chat/ordered_json.hpp"

namespace tenon::models {

enum JsonTypes : unsigned {
  kNullType = 1,
  kBooleanType = 2,
  kIntegerType = 4,
  kFractionType = 8,
  kStringType = 16,
  kArrayType = 32,
  kObjectType = 64,
  kNumberTypes = kIntegerType | kFractionType,
  kScalarTypes = kNullType | kBooleanType | kNumberTypes | kStringType,
  kAllTypes = kScalarTypes | kArrayType | kObjectType,
};

unsigned type_of(const OrderedJson& value);
/// Of the keyword `type`: a name, or a list of names. Nothing if it is neither.
std::optional<unsigned> named_types(const OrderedJson& names);

/// Null if `object` lacks the key, or is no object.
const OrderedJson& field(const OrderedJson& object, std::string_view key);
/// What a `$ref` such as "#/$defs/name" points to in `root`, or null.
const OrderedJson* referred(const OrderedJson& root, const OrderedJson& reference);

/// At least the types that a tool's argument may have. Formats that write strings bare need them.
unsigned argument_types(const OrderedJson& parameters, std::string_view name);

}  // namespace tenon::models
