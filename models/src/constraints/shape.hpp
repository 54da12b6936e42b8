// One way to satisfy a schema: what remains once each anyOf has been decided.
#pragma once

#include "constraints/numbers.hpp"
#include "replies/tools.hpp"

namespace tenon::models::constraints {

/// A value in a schema, and where it stands.
struct SchemaNode {
  bool has(std::string_view key) const { return json->contains(key); }
  /// A node of null if there is no such member.
  SchemaNode at(std::string_view key) const;
  SchemaNode at(size_t index) const;
  /// Throws INVALID_ARGUMENT, which names the place.
  [[noreturn]] void refuse(std::string_view cause) const;
  /// Refuses it unless it is what `expected` says.
  void expect(bool holds, std::string_view expected) const;

  const OrderedJson* json;
  std::string place;  // what the schema belongs to, and a JSON pointer
};

/// A value must satisfy all of them.
using Conjunction = std::vector<SchemaNode>;

struct Shape {
  /// Takes in a node's own keywords, which leaves out `$ref`, `allOf`, `anyOf` and `oneOf`. Refuses
  /// those that are malformed or cannot be enforced.
  void add(const SchemaNode& node, Budget& budget);

  /// Without `type`, the types that its keywords speak of.
  unsigned written_types() const;
  /// For a scalar. Patterns and formats are not looked at.
  bool may_admit(const OrderedJson& value) const;
  /// The names under `properties` and `required`, in order.
  std::vector<std::string> listed_names() const;
  /// Whether other names are written too. They are not where properties are listed, unless the
  /// schema asks for more.
  bool is_open() const;

  Conjunction nodes;
  unsigned types = kAllTypes;
  unsigned hinted_types = 0;
  std::optional<std::vector<const OrderedJson*>> scalars;  // those of `enum` or `const`
  NumberLimits numbers;
  Counts length;
  Counts items;
  Counts properties;
  std::vector<std::string> required;
  std::optional<SchemaNode> unique_items;

 private:
  void add_values(std::span<const OrderedJson> values, Budget& budget);
  void add_bounds(const SchemaNode& node);
};

}  // namespace tenon::models::constraints
