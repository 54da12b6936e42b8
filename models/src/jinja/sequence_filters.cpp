// The filters that go through the elements of their subject.
#include <random>

#include "jinja/access.hpp"
#include "jinja/builtins.hpp"
#include "jinja/comparing.hpp"
#include "jinja/field.hpp"
#include "jinja/operators.hpp"
#include "jinja/printing.hpp"
#include "jinja/sorting.hpp"
#include "jinja/strings.hpp"

namespace tenon::models::jinja {
namespace {

/// The generator of what `produce` appends to a list.
template <class Produce>
Value generated(Produce produce) {
  Generator generator;
  try {
    produce(generator.elements);
  } catch (const Failure&) {
    generator.failure = std::current_exception();
  }
  return generator;
}

Value without_case(const Value& value) {
  return value.is(Kind::String) ? lower_cased(value.text()) : value;
}

/// Follows an attribute such as "function.name" or "parts.0" into an element. None is the element
/// itself.
class Getter {
 public:
  explicit Getter(const Value& attribute, bool keeps_case = true, Value otherwise = {})
      : keeps_case_(keeps_case), otherwise_(std::move(otherwise)) {
    if (attribute.is(Kind::String)) {
      const Text dot(".");
      for (const Text& part : split(attribute.text(), &dot)) {
        std::string_view rest = part.view();
        const std::optional<int64_t> index = take_count(rest);
        path_.push_back(index && rest.empty() ? Value(*index) : Value(part));
      }
    } else if (!attribute.is(Kind::None)) {
      path_.push_back(attribute);
    }
  }

  Value operator()(Value element) const {
    Budget::spend(1 + path_.size());
    for (const Value& key : path_) {
      element = item_of(element, key);
      if (element.is(Kind::Undefined) && !otherwise_.is(Kind::None)) {
        element = otherwise_;
      }
    }
    return keeps_case_ ? element : without_case(element);
  }

  List of_each(const List& elements) const {
    List values;
    for (const Value& element : elements) {
      values.push_back((*this)(element));
    }
    return values;
  }

 private:
  List path_;
  bool keeps_case_;
  Value otherwise_;
};

/// The filter or the test that the first argument names, with the other arguments.
class NamedCall {
 public:
  NamedCall(Arguments& arguments, Builtin (*find)(std::string_view), std::string_view what)
      : name_(arguments.shift("a name")), call_(find(name_.view())), what_(what), rest_(arguments) {
    rest_.callee = name_.view();
  }

  Value operator()(const Value& element) const {
    Budget::descend();
    if (call_ == nullptr) {
      fail("there is no ", what_, " '", name_.view(), "'");
    }
    Arguments arguments = rest_;
    return call_(element, arguments);
  }

 private:
  Value name_;
  Builtin call_;
  std::string_view what_;
  Arguments rest_;
};

Value map_filter(const Value& subject, Arguments& arguments) {
  return generated([&](List& results) {
    if (!subject.holds()) {
      return;
    }
    std::function<Value(const Value&)> change;
    if (arguments.positional.empty()) {
      const auto [attribute, otherwise] = arguments.bind({{"attribute"}, {"default", Value()}});
      change = Getter(attribute, true, otherwise);
    } else {
      change = NamedCall(arguments, find_filter, "filter");
    }
    for (const Value& element : Elements(subject)) {
      results.push_back(change(element));
    }
  });
}

Value selected(const Value& subject, Arguments& arguments, bool by_attribute, bool wanted) {
  return generated([&](List& kept) {
    if (!subject.holds()) {
      return;
    }
    const Getter get(by_attribute ? arguments.shift("an attribute") : Value());
    std::optional<NamedCall> test;
    if (!arguments.positional.empty()) {
      test.emplace(arguments, find_test, "test");
    }
    for (const Value& element : Elements(subject)) {
      if ((test ? (*test)(get(element)) : get(element)).holds() == wanted) {
        kept.push_back(element);
      }
    }
  });
}

template <bool kByAttribute, bool kWanted>
Value select_filter(const Value& subject, Arguments& arguments) {
  return selected(subject, arguments, kByAttribute, kWanted);
}

Value unique_filter(const Value& subject, Arguments& arguments) {
  const auto bound = arguments.bind({{"case_sensitive", false}, {"attribute", Value()}});
  const Getter key_of(bound[1], bound[0].holds());
  return generated([&](List& kept) {
    Dict seen;
    for (const Value& element : Elements(subject)) {
      seen.set(key_of(element), {});
      if (seen.entries().size() > kept.size()) {
        kept.push_back(element);
      }
    }
  });
}

Value items_filter(const Value& subject) {
  return generated([&](List& pairs) {
    if (!subject.is(Kind::Undefined)) {
      pairs = pairs_of(subject.dict());
    }
  });
}

Value list_filter(const Value& subject) {
  return subject.is(Kind::List) ? subject : Elements(subject).all();
}

Value reverse_filter(const Value& subject) {
  if (subject.is(Kind::String)) {
    return slice_of(subject, {}, {}, -1);
  }
  const Elements elements(subject);
  List backwards(elements.all().rbegin(), elements.all().rend());
  return subject.is(Kind::Generator) ? Value(std::move(backwards))
                                     : Value(Generator{std::move(backwards)});
}

Value nothing_in_empty() { return Value::undefined("the sequence is empty"); }

Value first_filter(const Value& subject) {
  if (subject.is(Kind::Generator)) {
    if (Generator& generator = subject.generator(); generator.next < generator.elements.size()) {
      return generator.elements[generator.next++];
    }
  }
  const Elements elements(subject.is(Kind::String) ? slice_of(subject, {}, 1, {}) : subject);
  return elements.size() == 0 ? nothing_in_empty() : elements.all().front();
}

Value last_filter(const Value& subject) {
  if (length_of(subject) == 0) {
    return nothing_in_empty();
  }
  return subject.is(Kind::String) ? item_of(subject, -1) : Elements(subject).all().back();
}

Value random_filter(const Value& subject) {
  const size_t length = length_of(subject);
  Budget::spend(1000);  // the system's source is slow
  std::random_device source;
  return length == 0 ? nothing_in_empty() : item_of(subject, source() % length);
}

Value join_filter(const Value& subject, Arguments& arguments) {
  const auto [separator, attribute] = arguments.bind({{"d", ""}, {"attribute", Value()}});
  const Getter get(attribute);
  Texts parts;
  for (const Value& element : Elements(subject)) {
    print(get(element), parts.emplace_back());
  }
  return joined(parts, as_string(separator).text());
}

Value sum_filter(const Value& subject, Arguments& arguments) {
  auto [attribute, total] = arguments.bind({{"attribute", Value()}, {"start", 0}});
  if (total.is(Kind::String)) {
    fail("sum cannot add strings: use join");
  }
  for (const Value& term : Getter(attribute).of_each(Elements(subject).all())) {
    total = operate(Operator::Add, total, term);
  }
  return total;
}

template <Operator kBeats>
Value extreme_filter(const Value& subject, Arguments& arguments) {
  const auto [keeps_case, attribute] =
      arguments.bind({{"case_sensitive", false}, {"attribute", Value()}});
  const Elements elements(subject);
  const List keys = Getter(attribute, keeps_case.holds()).of_each(elements.all());
  size_t best = 0;
  for (size_t i = 1; i < keys.size(); ++i) {
    best = operate(kBeats, keys[i], keys[best]).holds() ? i : best;
  }
  return keys.empty() ? nothing_in_empty() : elements.all()[best];
}

/// Its attribute may be several, between commas.
Value sort_filter(const Value& subject, Arguments& arguments) {
  const auto [reverse, keeps_case, attribute] =
      arguments.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", Value()}});
  MeteredVector<Getter> getters;
  if (const Text comma(","); attribute.is(Kind::String)) {
    for (const Text& each : split(attribute.text(), &comma)) {
      getters.emplace_back(each, keeps_case.holds());
    }
  } else {
    getters.emplace_back(attribute, keeps_case.holds());
  }
  const Elements elements(subject);
  List keys;
  for (const Value& element : elements) {
    List key;
    for (const Getter& get : getters) {
      key.push_back(get(element));
    }
    keys.emplace_back(std::move(key));
  }
  return sorted(elements.all(), keys, reverse.holds());
}

Value dictsort_filter(const Value& subject, Arguments& arguments) {
  const auto [keeps_case, by, reverse] =
      arguments.bind({{"case_sensitive", false}, {"by", "key"}, {"reverse", false}});
  if (by.view() != "key" && by.view() != "value") {
    fail("dictsort sorts by 'key' or by 'value'");
  }
  const List pairs = pairs_of(subject.dict());
  const Getter key_of(by.view() == "key" ? 0 : 1, keeps_case.holds());
  return sorted(pairs, key_of.of_each(pairs), reverse.holds());
}

Value groupby_filter(const Value& subject, Arguments& arguments) {
  const auto [attribute, otherwise, keeps_case] =
      arguments.bind({{"attribute"}, {"default", Value()}, {"case_sensitive", false}});
  const Getter key_of(attribute, keeps_case.holds(), otherwise);
  const Getter shown_key_of(attribute, true, otherwise);
  const Elements elements(subject);
  const List in_order = sorted(elements.all(), key_of.of_each(elements.all()));
  List groups;
  for (auto first = in_order.begin(), end = first; first != in_order.end(); first = end) {
    do {
      ++end;
    } while (end != in_order.end() && equal(key_of(*end), key_of(*first)));
    groups.push_back(tuple_of({shown_key_of(*first), List(first, end)}).marked());
  }
  return groups;
}

/// Rows of a given length.
Value batch_filter(const Value& subject, Arguments& arguments) {
  const auto [length, fill] = arguments.bind({{"linecount"}, {"fill_with", Value()}});
  const Elements elements(subject);
  const int64_t count = std::ssize(elements.all());
  if (length.integer() < 1) {
    fail("batch needs a positive length");
  }
  Generator rows;
  for (int64_t start = 0; start < count; start += std::min(length.integer(), count)) {
    const auto first = elements.begin() + start;
    List row(first, first + std::min(length.integer(), count - start));
    while (!fill.is(Kind::None) && std::ssize(row) < length.integer()) {
      row.push_back(fill);
    }
    rows.elements.emplace_back(std::move(row));
  }
  return rows;
}

/// A given number of columns.
Value slice_filter(const Value& subject, Arguments& arguments) {
  const auto [slices, fill] = arguments.bind({{"slices"}, {"fill_with", Value()}});
  const Elements elements(subject);
  const int64_t shortest = operate(Operator::FloorDivide, elements.size(), slices).integer();
  const int64_t longer = std::ssize(elements.all()) % slices.integer();
  Generator columns;
  auto next = elements.begin();
  for (int64_t index = 0; index < slices.integer(); ++index) {
    List column(next, next + shortest + (index < longer ? 1 : 0));
    next += std::ssize(column);
    if (!fill.is(Kind::None) && index >= longer) {
      column.push_back(fill);
    }
    columns.elements.emplace_back(std::move(column));
  }
  return columns;
}

}  // namespace

Builtins sequence_filters() {
  static constexpr NamedBuiltin kTable[] = {{"batch", batch_filter},
                                            {"dictsort", dictsort_filter},
                                            {"first", without_arguments<first_filter>},
                                            {"groupby", groupby_filter},
                                            {"items", without_arguments<items_filter>},
                                            {"join", join_filter},
                                            {"last", without_arguments<last_filter>},
                                            {"list", without_arguments<list_filter>},
                                            {"map", map_filter},
                                            {"max", extreme_filter<Operator::Greater>},
                                            {"min", extreme_filter<Operator::Less>},
                                            {"random", without_arguments<random_filter>},
                                            {"reject", select_filter<false, false>},
                                            {"rejectattr", select_filter<true, false>},
                                            {"reverse", without_arguments<reverse_filter>},
                                            {"select", select_filter<false, true>},
                                            {"selectattr", select_filter<true, true>},
                                            {"slice", slice_filter},
                                            {"sort", sort_filter},
                                            {"sum", sum_filter},
                                            {"unique", unique_filter}};
  return kTable;
}

}  // namespace tenon::models::jinja
