#include "constraints/schema.hpp"

#include "constraints/formats.hpp"
#include "constraints/regex.hpp"

namespace tenon::models::constraints {
namespace {

constexpr int kMostSchemaLevels = 64;

/// The schema of exactly this array or object.
OrderedJson schema_of_literal(const OrderedJson& literal) {
  if (literal.is_array()) {
    OrderedJson items = OrderedJson::array();
    for (const OrderedJson& item : literal) {
      items.push_back({{"const", item}});
    }
    return {
        {"type", "array"}, {"prefixItems", items}, {"minItems", items.size()}, {"items", false}};
  }
  OrderedJson properties = OrderedJson::object();
  OrderedJson names = OrderedJson::array();
  for (const auto& member : literal.items()) {
    properties[member.key()] = {{"const", member.value()}};
    names.push_back(member.key());
  }
  return {{"type", "object"},
          {"properties", properties},
          {"required", names},
          {"additionalProperties", false}};
}

/// Before draft 2020-12, a list under `items` was what `prefixItems` is now.
std::string_view tuple_keyword(const SchemaNode& node) {
  return field(*node.json, "items").is_array() ? "items" : "prefixItems";
}

/// Adds the first of these keywords that the node has.
void add_first(const SchemaNode& node, std::string_view keyword, std::string_view otherwise,
               Conjunction& nodes) {
  if (node.has(keyword) || node.has(otherwise)) {
    nodes.push_back(node.at(node.has(keyword) ? keyword : otherwise));
  }
}

bool is_printable_ascii(std::string_view name) {
  return std::ranges::all_of(name, [](char each) { return each >= ' ' && each <= '~'; });
}

}  // namespace

std::vector<Shape> Schema::shapes(const Conjunction& nodes) {
  std::vector<Shape> all;
  for (Case& each : cases(nodes)) {
    require_exclusive(each);
    all.push_back(std::move(each.shape));
  }
  return all;
}

Schema::Cases Schema::cases(const Conjunction& nodes) {
  Cases all(1);
  for (const SchemaNode& node : nodes) {
    all = narrowed(std::move(all), node, 0);
  }
  return all;
}

Schema::Cases Schema::narrowed(Cases from, const SchemaNode& node, int depth) {
  if (depth == kMostSchemaLevels) {
    node.refuse(text("it refers to itself, or lies under more than ", kMostSchemaLevels,
                     " levels of $ref, allOf, anyOf and oneOf"));
  }
  for (Case& each : from) {
    each.shape.add(node, budget_);
  }
  std::erase_if(from, [](const Case& each) { return each.shape.types == 0; });
  if (from.empty()) {
    return from;
  }
  if (node.json != root_.json && node.has("$id")) {
    const std::string whole = node.json->dump();
    budget_.spend(whole.size() / 8);
    if (whole.find("\"$ref\"") != std::string::npos) {
      node.at("$id").refuse("the keyword $id cannot be enforced where it changes what $ref means");
    }
  }
  if (node.has("$ref")) {
    from = narrowed(std::move(from), target_of(node.at("$ref")), depth + 1);
  }
  for (size_t index = 0; index < field(*node.json, "allOf").size(); ++index) {
    from = narrowed(std::move(from), node.at("allOf").at(index), depth + 1);
  }
  for (const std::string_view keyword : {"anyOf", "oneOf"}) {
    if (node.has(keyword)) {
      from = branched(from, node.at(keyword), keyword == "oneOf", depth + 1);
    }
  }
  for (const std::string_view keyword : {"const", "enum"}) {
    if (const std::optional<SchemaNode> options = literals_as_schemas(node, keyword)) {
      from = branched(from, *options, false, depth + 1);
    }
  }
  return from;
}

Schema::Cases Schema::branched(const Cases& from, const SchemaNode& options, bool exclusive,
                               int depth) {
  Cases all;
  for (size_t index = 0; index < options.json->size(); ++index) {
    for (const auto& [shape, decisions] : from) {
      const size_t scalars = shape.scalars ? shape.scalars->size() : 0;
      budget_.spend(64 + 8 * (shape.nodes.size() + shape.required.size()) + scalars);
    }
    for (Case& each : narrowed(from, options.at(index), depth)) {
      if (exclusive) {
        each.decisions.emplace_back(options, index);
      }
      all.push_back(std::move(each));
    }
  }
  return all;
}

SchemaNode Schema::target_of(const SchemaNode& reference) const {
  const OrderedJson* target = referred(*root_.json, *reference.json);
  const std::string quoted = shown(*reference.json);
  if (target == nullptr) {
    reference.refuse(quoted + " is no JSON pointer to a part of this schema; nothing is fetched");
  }
  return {target, root_.place + quoted.substr(2, quoted.size() - 3)};
}

/// If the keyword lists arrays or objects: a schema for each of them, and one for the scalars.
std::optional<SchemaNode> Schema::literals_as_schemas(const SchemaNode& node,
                                                      std::string_view keyword) {
  if (!node.has(keyword)) {
    return std::nullopt;
  }
  const OrderedJson& listed = field(*node.json, keyword);
  const std::span<const OrderedJson> literals =
      keyword == "const" ? std::span(&listed, 1) : listed.get_ref<const OrderedJson::array_t&>();
  OrderedJson options = OrderedJson::array();
  for (const OrderedJson& literal : literals) {
    if (literal.is_structured()) {
      budget_.spend(literal.dump().size() * 4 + literal.size() * literal.size() / 8);
      options.push_back(schema_of_literal(literal));
    }
  }
  if (options.empty()) {
    return std::nullopt;
  }
  options.push_back({{"type", {"null", "boolean", "number", "string"}}});
  return SchemaNode{&made_.emplace_back(std::move(options)), node.at(keyword).place};
}

const Automaton& Schema::matches(const std::string& pattern, const SchemaNode& place) {
  if (!patterns_.contains(pattern)) {
    Automaton automaton = at_place(place.place, [&] { return partial_matches(pattern, budget_); });
    patterns_[pattern] = std::move(automaton);
  }
  return patterns_[pattern];
}

std::optional<Automaton> Schema::patterned_strings(const Shape& shape) {
  std::optional<Automaton> all;
  const auto add = [&](const std::string& pattern, const SchemaNode& place) {
    all = intersection(all.value_or(any_text()), matches(pattern, place), budget_);
  };
  for (const SchemaNode& node : shape.nodes) {
    if (node.has("pattern")) {
      add(*node.at("pattern").json, node.at("pattern"));
    }
    if (node.has("format")) {
      const SchemaNode format = node.at("format");
      const auto name = format.json->get<std::string_view>();
      if (const auto pattern = at_place(format.place, [&] { return format_pattern(name); })) {
        add("^(" + *pattern + ")$", format);
      }
    }
  }
  return all;
}

size_t Schema::tuple_size(const Shape& shape) {
  size_t size = 0;
  for (const SchemaNode& node : shape.nodes) {
    size = std::max(size, field(*node.json, tuple_keyword(node)).size());
  }
  return size;
}

Conjunction Schema::item(const Shape& shape, size_t index) const {
  Conjunction all;
  for (const SchemaNode& node : shape.nodes) {
    const std::string_view tuple = tuple_keyword(node);
    if (index < field(*node.json, tuple).size()) {
      all.push_back(node.at(tuple).at(index));
    } else {
      add_first(node, tuple == "items" ? "additionalItems" : "items", "unevaluatedItems", all);
    }
  }
  return all;
}

/// Without a name, for one that no node lists. `match` says whether a pattern applies.
Conjunction Schema::property_where(
    const Shape& shape, const std::string* name,
    const std::function<bool(const std::string&, const SchemaNode&)>& match) {
  Conjunction all;
  for (const SchemaNode& node : shape.nodes) {
    const size_t before = all.size();
    const OrderedJson& listed = field(*node.json, "properties");
    budget_.spend(1 + listed.size() / 4);
    if (name != nullptr && listed.contains(*name)) {
      all.push_back(node.at("properties").at(*name));
    }
    for (const auto& member : field(*node.json, "patternProperties").items()) {
      budget_.spend(64);
      const SchemaNode value = node.at("patternProperties").at(member.key());
      if (match(member.key(), value)) {
        all.push_back(value);
      }
    }
    if (all.size() == before) {
      add_first(node, "additionalProperties", "unevaluatedProperties", all);
    }
  }
  return all;
}

Conjunction Schema::property(const Shape& shape, const std::string& name) {
  return property_where(shape, &name, [&](const std::string& pattern, const SchemaNode& value) {
    // Validators differ in whether classes such as \w match the other characters.
    const bool found = matches(pattern, value).accepts(name);
    if (!found && !is_printable_ascii(name) && pattern.find_first_of("\\.$") != std::string::npos) {
      value.refuse("patternProperties cannot be enforced beside the name " + shown(name));
    }
    return found;
  });
}

std::vector<Automaton> Schema::property_names(const Shape& shape) {
  Conjunction nodes;
  for (const SchemaNode& node : shape.nodes) {
    add_first(node, "propertyNames", "propertyNames", nodes);
  }
  std::vector<Automaton> all;
  for (const Shape& name : shapes(nodes)) {
    if ((name.types & kStringType) == 0) {
      continue;
    }
    Automaton names = intersection(patterned_strings(name).value_or(any_text()),
                                   texts_of_length(name.length, budget_), budget_);
    if (name.scalars) {
      std::vector<std::string> listed;
      for (const OrderedJson* value : *name.scalars) {
        if (value->is_string()) {
          listed.push_back(*value);
        }
      }
      names = intersection(names, one_of_texts(listed, budget_), budget_);
    }
    all.push_back(std::move(names));
  }
  return all;
}

/// The names that match one pattern alone, for each pattern, and those that match none.
std::vector<Schema::Members> Schema::unlisted_by_pattern(const Shape& shape,
                                                         const Automaton& names) {
  std::map<std::string, const Automaton*> patterns;
  property_where(shape, nullptr, [&](const std::string& pattern, const SchemaNode& value) {
    patterns[pattern] = &matches(pattern, value);
    return false;
  });
  const auto members = [&](const Automaton* chosen) {
    Members result{names, property_where(shape, nullptr, [&](const std::string& pattern, auto&) {
                     return patterns[pattern] == chosen;
                   })};
    for (const auto& [pattern, matching] : patterns) {
      result.names =
          (matching == chosen ? intersection : difference)(result.names, *matching, budget_);
    }
    if (!patterns.empty()) {
      result.names = intersection(result.names, full_matches("[ -~]*", budget_), budget_);
    }
    return result;
  };
  std::vector<Members> all{members(nullptr)};
  for (const auto& [pattern, matching] : patterns) {
    all.push_back(members(matching));
  }
  return all;
}

std::vector<Schema::Members> Schema::unlisted_members(const Shape& shape) {
  std::vector<Members> all;
  if (!shape.is_open()) {
    return all;
  }
  const Automaton listed = one_of_texts(shape.listed_names(), budget_);
  for (const Automaton& names : property_names(shape)) {
    std::ranges::move(unlisted_by_pattern(shape, difference(names, listed, budget_)),
                      std::back_inserter(all));
  }
  return all;
}

}  // namespace tenon::models::constraints
