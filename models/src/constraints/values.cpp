#include "constraints/values.hpp"

#include <set>

#include "constraints/lists.hpp"
#include "constraints/regex.hpp"
#include "constraints/schema.hpp"

namespace tenon::models::constraints {
namespace {

/// Where a value stands.
struct Context {
  Syntax syntax;
  unsigned types = kAllTypes;
  unsigned read_as = kStringType;  // the types that a reader may take a bare string for

  auto operator<=>(const Context&) const = default;
};

Syntax nested(Syntax syntax) { return syntax == Syntax::Gemma ? syntax : Syntax::Json; }

/// The bare strings that a reader takes for a value of these types, and some more.
std::string lookalike_pattern(unsigned types) {
  constexpr std::pair<unsigned, const char*> kLookalikes[] = {
      {kNullType, "^(null|None)$"},
      {kBooleanType, "^([tT]rue|[fF]alse)$"},
      {kNumberTypes, "^-?[0-9][-+.eE0-9]*$"},
      {kArrayType, "^\\s*\\["},
      {kObjectType, "^\\s*\\{"}};
  std::string pattern;
  for (const auto& [type, spelling] : kLookalikes) {
    pattern += (types & type) == 0 ? "" : text(pattern.empty() ? "" : "|", spelling);
  }
  return pattern;
}

bool precedes_ignoring_case(const std::string& left, const std::string& right) {
  const auto lower = [](unsigned char each) {
    return each >= 'A' && each <= 'Z' ? each + 32 : each;
  };
  return std::ranges::lexicographical_compare(left, right, {}, lower, lower);
}

class ValueRules {
 public:
  ValueRules(const OrderedJson& document, const std::string& name, Grammar& grammar,
             Speller& speller)
      : schema_(document, name, grammar.budget), grammar_(grammar), speller_(speller) {}

  /// Rules wait in a queue, since references may chain them deeper than the stack allows.
  Symbol root(Context context) {
    Symbol whole = rule_of({schema_.root()}, context);
    for (; !waiting_.empty(); waiting_.pop_front()) {
      const Waiting& next = waiting_.front();
      at_place(next.place, [&] { define(next); });
    }
    grammar_.require_match(whole);
    return whole;
  }

 private:
  struct Waiting {
    Symbol rule;
    Conjunction nodes;
    Context context;
    std::string place;
  };

  Symbol rule_of(const Conjunction& nodes, Context context) {
    std::set<const OrderedJson*> distinct;
    Conjunction kept;
    for (const SchemaNode& node : nodes) {
      grammar_.budget.spend(8 + node.place.size() / 8);
      if (distinct.insert(node.json).second) {
        kept.push_back(node);
      }
    }
    const auto [found, fresh] = rules_.try_emplace({context, distinct});
    if (fresh) {
      const std::string& place = (nodes.empty() ? schema_.root() : nodes[0]).place;
      found->second = grammar_.rule(place);
      waiting_.push_back({found->second, kept, context, place});
    }
    return found->second;
  }

  void define(const Waiting& value) {
    const std::vector<Shape> shapes = schema_.shapes(value.nodes);
    Context context = value.context;
    for (const Shape& shape : shapes) {
      // A lookalike does no harm where all values of its type are valid.
      if (!shape.scalars) {
        const bool free = shape.hinted_types == 0;
        context.read_as &= ~(shape.types & (free ? unsigned{kAllTypes} : kNullType | kBooleanType));
      }
    }
    for (const Shape& shape : shapes) {
      const unsigned types = shape.written_types() & context.types;
      for (const Symbol& way : scalars(shape, types, context)) {
        grammar_.add(value.rule, {way});
      }
      if ((types & kArrayType) != 0 && shape.items.least <= shape.items.most) {
        grammar_.add(value.rule, {array(shape, context.syntax)});
      }
      if ((types & kObjectType) != 0 && shape.properties.least <= shape.properties.most) {
        grammar_.add(value.rule, {object(shape, context.syntax)});
      }
    }
  }

  Sequence scalars(const Shape& shape, unsigned types, Context context) {
    Sequence ways;
    for (const OrderedJson& value : finite_scalars(shape, types, context)) {
      ways.push_back(speller_.scalar(context.syntax, value));
    }
    if (!shape.scalars && (types & kNumberTypes) != 0) {
      ways.push_back(numbers(shape.numbers, (types & kFractionType) == 0, context.syntax));
    }
    if (!shape.scalars && (types & kStringType) != 0 && shape.length.least <= shape.length.most) {
      ways.push_back(strings(shape, context));
    }
    return ways;
  }

  /// Those that the shape lists, or else null and the booleans.
  std::vector<OrderedJson> finite_scalars(const Shape& shape, unsigned types, Context context) {
    static const OrderedJson kWords = {nullptr, true, false};
    const std::vector<const OrderedJson*> words{&kWords[0], &kWords[1], &kWords[2]};
    const bool has_strings = shape.scalars && (types & kStringType) != 0;
    const std::optional<Automaton> texts = has_strings ? texts_of(shape, context) : std::nullopt;
    std::vector<OrderedJson> values;
    for (const OrderedJson* value : shape.scalars ? *shape.scalars : words) {
      grammar_.budget.spend(8 + values.size() / 64);
      if ((type_of(*value) & types) != 0 && shape.may_admit(*value) &&
          (!texts || !value->is_string() || texts->accepts(value->get<std::string_view>()))) {
        values.push_back(*value);
      }
    }
    return values;
  }

  Symbol numbers(const NumberLimits& limits, bool only_integers, Syntax syntax) {
    std::string name = text("numbers ", only_integers, syntax == Syntax::XmlValue);
    for (const std::optional<NumberBound>& bound : {limits.least, limits.most}) {
      name += bound ? text(" ", bound->value.dump(), bound->exclusive ? "!" : "") : " any";
    }
    return grammar_.shared(name + OrderedJson(limits.divisors).dump(), [&](const Symbol& rule) {
      const Automaton texts = number_texts(limits, only_integers, grammar_.budget);
      grammar_.add(rule, {grammar_.texts(texts, speller_.value_end(syntax))});
    });
  }

  /// Nothing if any text will do, lengths apart.
  std::optional<Automaton> texts_of(const Shape& shape, Context context) {
    Budget& budget = grammar_.budget;
    std::optional<Automaton> texts = schema_.patterned_strings(shape);
    if (const std::string lookalikes = lookalike_pattern(context.read_as); !lookalikes.empty()) {
      texts = difference(texts.value_or(any_text()), partial_matches(lookalikes, budget), budget);
    }
    return texts;
  }

  Symbol strings(const Shape& shape, Context context) {
    constexpr int64_t kShortLeast = 16;
    constexpr int64_t kLongestUnrolled = 256;
    const Syntax syntax = context.syntax;
    const std::optional<Automaton> texts = texts_of(shape, context);
    Counts length = shape.length;
    if (!texts && length.is_any()) {
      return syntax == Syntax::Json ? speller_.any_json_string() : any_bare_string(syntax);
    }
    if (!texts && syntax != Syntax::Gemma && (length.bounded() || length.least > kShortLeast)) {
      return speller_.counted_strings(syntax, length);
    }
    const auto has_pattern = [](const SchemaNode& node) { return node.has("pattern"); };
    if (length.bounded() && std::ranges::none_of(shape.nodes, has_pattern)) {
      length.most = std::min(length.most, length.least + kLongestUnrolled);
    }
    Budget& budget = grammar_.budget;
    return speller_.strings(
        syntax, intersection(texts.value_or(any_text()), texts_of_length(length, budget), budget));
  }

  Symbol any_bare_string(Syntax syntax) {
    return grammar_.shared("bare string", [&](const Symbol& rule) {
      grammar_.add(rule, {speller_.strings(syntax, any_text())});
    });
  }

  Symbol array(const Shape& shape, Syntax syntax) {
    const Punctuation marks = speller_.punctuation(syntax, "[]");
    if (shape.unique_items && shape.items.most > 1) {
      return add_ordered_list(distinct_items(shape, nested(syntax)), std::nullopt, shape.items,
                              marks, grammar_);
    }
    Sequence items;
    for (size_t index = 0; index <= Schema::tuple_size(shape); ++index) {
      items.push_back(rule_of(schema_.item(shape, index), {nested(syntax)}));
    }
    return add_array(items, shape.items, marks, grammar_);
  }

  /// A grammar keeps items apart only by listing them in order.
  std::vector<ListMember> distinct_items(const Shape& shape, Syntax syntax) {
    std::vector<ListMember> members;
    std::vector<OrderedJson> seen;
    for (const Shape& item : schema_.shapes(schema_.item(shape, 0))) {
      const unsigned finite = item.scalars ? unsigned{kScalarTypes} : kNullType | kBooleanType;
      if (Schema::tuple_size(shape) > 0 || (item.types & ~finite) != 0) {
        shape.unique_items->refuse(
            "the keyword uniqueItems can be enforced only for items from an enum of scalars");
      }
      for (const OrderedJson& value : finite_scalars(item, item.types, {syntax})) {
        grammar_.budget.spend(seen.size());
        if (std::ranges::find(seen, value) == seen.end()) {
          seen.push_back(value);
          members.push_back({{speller_.scalar(syntax, value)}});
        }
      }
    }
    return members;
  }

  Context member_context(Syntax syntax, const std::string* name) const {
    if (syntax != Syntax::XmlArguments) {
      return {nested(syntax)};
    }
    // No parameter has a > in its name, so that one stands for those that are not listed.
    const unsigned types = argument_types(*schema_.root().json, name != nullptr ? *name : ">");
    return {.syntax = Syntax::XmlValue, .read_as = types};
  }

  std::vector<ListMember> listed_members(const Shape& shape, Syntax syntax) {
    std::vector<std::string> names = shape.listed_names();
    if (syntax == Syntax::Gemma) {  // as its template writes them
      std::ranges::stable_sort(names, precedes_ignoring_case);
    }
    const std::vector<Automaton> allowed = schema_.property_names(shape);
    const std::set<std::string> required(shape.required.begin(), shape.required.end());
    std::vector<ListMember> members;
    for (const std::string& name : names) {
      const auto allows = [&](const Automaton& texts) { return texts.accepts(name); };
      const Symbol value =
          std::ranges::any_of(allowed, allows)
              ? rule_of(schema_.property(shape, name), member_context(syntax, &name))
              : grammar_.rule();
      members.push_back({speller_.name(syntax, name) + Sequence{value}, required.contains(name)});
    }
    return members;
  }

  Symbol object(const Shape& shape, Syntax syntax) {
    const std::vector<ListMember> members = listed_members(shape, syntax);
    std::optional<Symbol> other;
    for (const auto& [names, value] : schema_.unlisted_members(shape)) {
      other = other ? other : grammar_.rule();
      grammar_.add(*other, speller_.names(syntax, names) +
                               Sequence{rule_of(value, member_context(syntax, nullptr))});
    }
    for (const SchemaNode& node : shape.nodes) {
      if (other && field(*node.json, "minProperties") > members.size() + 1) {
        node.at("minProperties")
            .refuse(
                "the keyword minProperties can be enforced only up to one more than the "
                "listed properties");
      }
    }
    return add_ordered_list(members, other, shape.properties, speller_.punctuation(syntax, "{}"),
                            grammar_);
  }

  Schema schema_;
  Grammar& grammar_;
  Speller& speller_;
  std::map<std::pair<Context, std::set<const OrderedJson*>>, Symbol> rules_;
  std::deque<Waiting> waiting_;
};

}  // namespace

Symbol add_values(const OrderedJson& schema, const std::string& name, Grammar& grammar,
                  Speller& speller) {
  return ValueRules(schema, name, grammar, speller).root({Syntax::Json});
}

Symbol add_arguments(const Tool& tool, Syntax syntax, Grammar& grammar, Speller& speller) {
  const std::string name = "the parameters of the tool " + shown(tool.name);
  return ValueRules(tool.parameters, name, grammar, speller).root({syntax, kObjectType});
}

}  // namespace tenon::models::constraints
