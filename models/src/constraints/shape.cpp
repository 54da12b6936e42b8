#include "constraints/shape.hpp"

#include <cmath>
#include <set>

namespace tenon::models::constraints {
namespace {

struct Keyword {
  std::string_view name;
  unsigned applies_to;
  unsigned own_types;
};

constexpr unsigned kSchemaTypes = kObjectType | kBooleanType;

constexpr Keyword kKeywords[] = {
    {"$ref", 0, kStringType},
    {"allOf", 0, kArrayType},
    {"anyOf", 0, kArrayType},
    {"oneOf", 0, kArrayType},
    {"enum", 0, kArrayType},
    {"format", 0, kStringType},
    {"minimum", kNumberTypes, kNumberTypes},
    {"maximum", kNumberTypes, kNumberTypes},
    {"exclusiveMinimum", kNumberTypes, kNumberTypes | kBooleanType},
    {"exclusiveMaximum", kNumberTypes, kNumberTypes | kBooleanType},
    {"multipleOf", kNumberTypes, kNumberTypes},
    {"minLength", kStringType, kIntegerType},
    {"maxLength", kStringType, kIntegerType},
    {"pattern", kStringType, kStringType},
    {"prefixItems", kArrayType, kArrayType},
    {"items", kArrayType, kSchemaTypes | kArrayType},
    {"additionalItems", kArrayType, kSchemaTypes},
    {"unevaluatedItems", kArrayType, kSchemaTypes},
    {"minItems", kArrayType, kIntegerType},
    {"maxItems", kArrayType, kIntegerType},
    {"uniqueItems", kArrayType, kBooleanType},
    {"properties", kObjectType, kObjectType},
    {"patternProperties", kObjectType, kObjectType},
    {"additionalProperties", kObjectType, kSchemaTypes},
    {"unevaluatedProperties", kObjectType, kSchemaTypes},
    {"propertyNames", kObjectType, kSchemaTypes},
    {"required", kObjectType, kArrayType},
    {"minProperties", kObjectType, kIntegerType},
    {"maxProperties", kObjectType, kIntegerType},
};

constexpr std::string_view kRefusedKeywords[] = {
    "not",         "contains",      "dependentRequired", "dependentSchemas", "dependencies",
    "$dynamicRef", "$recursiveRef", "divisibleBy",       "extends",          "disallow"};

std::string_view kind_name(unsigned types) {
  switch (types & ~unsigned{kBooleanType}) {
    case 0:
      return "true or false";
    case kIntegerType:
      return "a whole number";
    case kNumberTypes:
      return "a number";
    case kStringType:
      return "a string";
    case kArrayType:
      return "a list";
    default:
      return "an object";
  }
}

void require_enforceable(const SchemaNode& node) {
  const auto refuse_if = [&](bool refused, std::string_view keyword, std::string_view when) {
    if (refused && node.has(keyword)) {
      node.at(keyword).refuse(text("the keyword ", keyword, " cannot be enforced", when));
    }
  };
  for (const std::string_view keyword : kRefusedKeywords) {
    refuse_if(true, keyword, "");
  }
  refuse_if(node.has("then") || node.has("else"), "if", "");
  const bool composed =
      node.has("$ref") || node.has("allOf") || node.has("anyOf") || node.has("oneOf");
  for (const std::string_view keyword : {"unevaluatedItems", "unevaluatedProperties"}) {
    refuse_if(composed, keyword, " beside $ref, allOf, anyOf or oneOf");
  }
}

void add_counts(const SchemaNode& node, const std::string& suffix, Counts& counts) {
  const auto count = [&](const std::string& keyword, int64_t otherwise) {
    if (!node.has(keyword)) {
      return otherwise;
    }
    const auto value = node.json->at(keyword).get<double>();
    node.at(keyword).expect(value >= 0, "at least 0");
    return static_cast<int64_t>(std::min<double>(value, Counts::kUnbounded));
  };
  counts.least = std::max(counts.least, count("min" + suffix, 0));
  counts.most = std::min(counts.most, count("max" + suffix, Counts::kUnbounded));
}

}  // namespace

SchemaNode SchemaNode::at(std::string_view key) const {
  const std::string step = (OrderedJson::json_pointer() / std::string(key)).to_string();
  const std::string quoted = shown(step);
  return {&field(*json, key), place + quoted.substr(1, quoted.size() - 2)};
}

SchemaNode SchemaNode::at(size_t index) const {
  return {&json->at(index), place + "/" + std::to_string(index)};
}

void SchemaNode::refuse(std::string_view cause) const {
  throw Error(TENON_INVALID_ARGUMENT, text(place, ": ", cause));
}

void SchemaNode::expect(bool holds, std::string_view expected) const {
  if (!holds) {
    refuse(text("it must be ", expected, ", not ", shown(*json)));
  }
}

void Shape::add(const SchemaNode& node, Budget& budget) {
  const OrderedJson& json = *node.json;
  node.expect(json.is_object() || json.is_boolean(), "a schema: an object, true or false");
  if (json.is_boolean()) {
    types = json.get<bool>() ? types : 0;
    return;
  }
  budget.spend(64 + 8 * json.size() + field(json, "required").size());
  nodes.push_back(node);
  require_enforceable(node);
  for (const Keyword& keyword : kKeywords) {
    if (node.has(keyword.name)) {
      const SchemaNode value = node.at(keyword.name);
      value.expect((type_of(*value.json) & keyword.own_types) != 0, kind_name(keyword.own_types));
      hinted_types |= keyword.applies_to;
    }
  }
  if (node.has("type")) {
    const std::optional<unsigned> named = named_types(json["type"]);
    node.at("type").expect(named.has_value(), "the name of a JSON type, or a list of them");
    types &= *named;
  }
  if (node.has("const")) {
    add_values({&json["const"], 1}, budget);
  }
  if (node.has("enum")) {
    add_values(json["enum"].get_ref<const OrderedJson::array_t&>(), budget);
  }
  add_bounds(node);
  add_counts(node, "Length", length);
  add_counts(node, "Items", items);
  add_counts(node, "Properties", properties);
  for (const OrderedJson& name : field(json, "required")) {
    if (!name.is_string()) {
      node.at("required").expect(false, "a list of names");
    }
    required.push_back(name);
  }
  if (field(json, "uniqueItems") == true) {
    unique_items = node.at("uniqueItems");
  }
}

void Shape::add_values(std::span<const OrderedJson> values, Budget& budget) {
  budget.spend(values.size() * (scalars ? scalars->size() + 1 : 1));
  std::vector<const OrderedJson*> kept;
  unsigned present = 0;
  for (const OrderedJson& value : values) {
    const auto equals = [&](const OrderedJson* other) { return *other == value; };
    if (value.is_structured()) {
      present |= type_of(value);
    } else if (!scalars || std::ranges::any_of(*scalars, equals)) {
      present |= type_of(value);
      kept.push_back(&value);
    }
  }
  scalars = kept;
  types &= present;
}

void Shape::add_bounds(const SchemaNode& node) {
  // In draft 4, exclusiveMinimum is a flag of minimum.
  const auto bounds = [&](std::string_view inclusive, std::string_view exclusive) {
    std::vector<NumberBound> found;
    const OrderedJson& strict = field(*node.json, exclusive);
    if (node.has(inclusive)) {
      found.push_back({field(*node.json, inclusive), strict == true});
    }
    if (strict.is_number()) {
      found.push_back({strict, true});
    }
    return found;
  };
  for (const NumberBound& bound : bounds("minimum", "exclusiveMinimum")) {
    numbers.raise_least(bound);
  }
  for (const NumberBound& bound : bounds("maximum", "exclusiveMaximum")) {
    numbers.lower_most(bound);
  }
  if (node.has("multipleOf")) {
    const SchemaNode divisor = node.at("multipleOf");
    divisor.expect(*divisor.json > 0, "above 0");
    numbers.divisors.push_back(*divisor.json);
    if (!is_exact_divisor(numbers.divisors.back())) {
      divisor.refuse(
          "the keyword multipleOf can be enforced only for whole numbers and sixteenths");
    }
  }
}

unsigned Shape::written_types() const {
  return types == kAllTypes && hinted_types != 0 && !scalars ? hinted_types : types;
}

bool Shape::may_admit(const OrderedJson& value) const {
  const auto equals = [&](const OrderedJson* other) { return *other == value; };
  if ((type_of(value) & types) == 0 || (value.is_number() && !numbers.admit(value))) {
    return false;
  }
  if (value.is_string()) {
    const int64_t count = std::ssize(code_points(value.get<std::string_view>()));
    if (length.apart_from({count, count})) {
      return false;
    }
  }
  return !scalars || std::ranges::find(*scalars, &value) != scalars->end() ||
         std::ranges::any_of(*scalars, equals);
}

std::vector<std::string> Shape::listed_names() const {
  std::vector<std::string> names;
  for (const SchemaNode& node : nodes) {
    for (const auto& member : field(*node.json, "properties").items()) {
      names.push_back(member.key());
    }
  }
  names.insert(names.end(), required.begin(), required.end());
  std::vector<std::string> distinct;
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (seen.insert(name).second) {
      distinct.push_back(name);
    }
  }
  return distinct;
}

bool Shape::is_open() const {
  bool listed = false;
  bool invited = properties.least > std::ssize(listed_names());
  for (const SchemaNode& node : nodes) {
    listed |= node.has("properties");
    invited |= node.has("patternProperties");
    for (const std::string_view keyword : {"additionalProperties", "unevaluatedProperties"}) {
      invited |= node.has(keyword) && field(*node.json, keyword) != false;
    }
  }
  return invited || !listed;
}

}  // namespace tenon::models::constraints
