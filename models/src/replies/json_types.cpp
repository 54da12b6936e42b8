#include "replies/json_types.hpp"

#include <charconv>
#include <cmath>

namespace tenon::models {
namespace {

std::string percent_decoded(std::string_view encoded) {
  std::string decoded;
  for (size_t at = 0; at < encoded.size(); ++at) {
    auto byte = static_cast<uint8_t>(encoded[at]);
    if (byte == '%' && at + 2 < encoded.size()) {
      const char* digits = &encoded[at + 1];
      at += std::from_chars(digits, digits + 2, byte, 16).ptr - digits;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

/// What lies beyond `visits` subschemas counts as any type, since references may form a cycle.
unsigned possible_types(const OrderedJson& root, const OrderedJson& schema, int& visits) {
  if (--visits < 0) {
    return kAllTypes;
  }
  unsigned types = named_types(field(schema, "type")).value_or(kAllTypes);
  if (const OrderedJson* target = referred(root, field(schema, "$ref"))) {
    types &= possible_types(root, *target, visits);
  }
  if (schema.contains("const")) {
    types &= type_of(schema["const"]);
  }
  for (const OrderedJson& part : field(schema, "allOf")) {
    types &= possible_types(root, part, visits);
  }
  for (const std::string_view keyword : {"enum", "anyOf", "oneOf"}) {
    unsigned either = 0;
    for (const OrderedJson& option : field(schema, keyword)) {
      either |= keyword == "enum" ? type_of(option) : possible_types(root, option, visits);
    }
    types &= either == 0 ? unsigned{kAllTypes} : either;
  }
  return types;
}

}  // namespace

unsigned type_of(const OrderedJson& value) {
  if (value.is_number()) {
    const auto number = value.get<double>();
    return number == std::floor(number) ? kIntegerType : kFractionType;
  }
  return *named_types(value.type_name());
}

std::optional<unsigned> named_types(const OrderedJson& names) {
  constexpr std::pair<const char*, unsigned> kNames[] = {
      {"null", kNullType},      {"boolean", kBooleanType}, {"integer", kIntegerType},
      {"number", kNumberTypes}, {"string", kStringType},   {"array", kArrayType},
      {"object", kObjectType}};
  if (!names.is_string() && !names.is_array()) {
    return std::nullopt;
  }
  unsigned types = 0;
  for (const OrderedJson& name : names) {  // a string is a list of itself
    const auto* found =
        std::ranges::find_if(kNames, [&](auto& each) { return name == each.first; });
    if (found == std::end(kNames)) {
      return std::nullopt;
    }
    types |= found->second;
  }
  return types;
}

const OrderedJson& field(const OrderedJson& object, std::string_view key) {
  static const OrderedJson kAbsent;
  const auto found = object.find(key);
  return found == object.end() ? kAbsent : *found;
}

const OrderedJson* referred(const OrderedJson& root, const OrderedJson& reference) {
  if (!reference.is_string() || !reference.get<std::string_view>().starts_with('#')) {
    return nullptr;
  }
  try {
    const std::string pointer = percent_decoded(reference.get<std::string_view>().substr(1));
    return &root.at(OrderedJson::json_pointer(pointer));
  } catch (const OrderedJson::exception&) {
    return nullptr;
  }
}

unsigned argument_types(const OrderedJson& parameters, std::string_view name) {
  const OrderedJson* target = referred(parameters, field(parameters, "$ref"));
  const OrderedJson& object = target != nullptr ? *target : parameters;
  const OrderedJson* schema = &field(field(object, "properties"), name);
  if (schema->is_null() && !object.contains("patternProperties")) {
    schema = &field(object, "additionalProperties");
  }
  int visits = 256;
  return possible_types(parameters, *schema, visits);
}

}  // namespace tenon::models
