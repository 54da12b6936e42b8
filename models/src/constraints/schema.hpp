// A JSON Schema, taken apart into shapes. XGrammar's own converter passes over what it does not
// support, and an answer could then fail to validate. Here a keyword is enforced or refused.
#pragma once

#include <deque>
#include <map>

#include "constraints/shape.hpp"

namespace tenon::models::constraints {

class Schema {
 public:
  /// `name` starts each error. The document must outlive this.
  Schema(const OrderedJson& document, const std::string& name, Budget& budget)
      : root_{&document, name + " at #"}, budget_(budget) {}

  const SchemaNode& root() const { return root_; }

  /// The ways to satisfy them all. A `oneOf` is refused unless its branches exclude one another.
  std::vector<Shape> shapes(const Conjunction& nodes);

  /// What holds for a member or an item.
  Conjunction property(const Shape& shape, const std::string& name);
  Conjunction item(const Shape& shape, size_t index) const;
  /// The items from this index on are alike.
  static size_t tuple_size(const Shape& shape);

  struct Members {
    Automaton names;
    Conjunction value;
  };
  /// The members that may follow the listed ones.
  std::vector<Members> unlisted_members(const Shape& shape);
  /// By `propertyNames`: a name must be one that any of them accepts.
  std::vector<Automaton> property_names(const Shape& shape);

  /// By `pattern` and `format`. Nothing if there is neither.
  std::optional<Automaton> patterned_strings(const Shape& shape);

 private:
  /// A shape, and the branch that it took of each `oneOf`.
  struct Case {
    Shape shape;
    std::vector<std::pair<SchemaNode, size_t>> decisions;
  };
  using Cases = std::vector<Case>;

  Cases cases(const Conjunction& nodes);
  Cases narrowed(Cases from, const SchemaNode& node, int depth);
  Cases branched(const Cases& from, const SchemaNode& options, bool exclusive, int depth);
  SchemaNode target_of(const SchemaNode& reference) const;
  std::optional<SchemaNode> literals_as_schemas(const SchemaNode& node, std::string_view keyword);
  const Automaton& matches(const std::string& pattern, const SchemaNode& place);
  std::vector<Members> unlisted_by_pattern(const Shape& shape, const Automaton& names);
  Conjunction property_where(
      const Shape& shape, const std::string* name,
      const std::function<bool(const std::string&, const SchemaNode&)>& match);

  // exclusion.cpp
  void require_exclusive(const Case& taken);
  bool excludes(const Conjunction& written, const Conjunction& other, int depth);
  bool excludes(const Shape& written, const Shape& other, int depth);
  bool objects_exclude(const Shape& written, const Shape& other, int depth);

  SchemaNode root_;
  Budget& budget_;
  std::deque<OrderedJson> made_;  // schemas that stand for literals
  std::map<std::string, Automaton> patterns_;
  std::map<const OrderedJson*, Cases> branches_;
};

}  // namespace tenon::models::constraints
