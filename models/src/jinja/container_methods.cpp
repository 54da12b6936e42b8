// The methods of lists, tuples and dicts that leave them as they are.
#include <algorithm>

#include "jinja/access.hpp"
#include "jinja/builtins.hpp"
#include "jinja/comparing.hpp"

namespace tenon::models::jinja {
namespace {

Value copy_method(const Value& owner) { return owner; }

Value count_elements_method(const Value& owner, Arguments& arguments) {
  const Value wanted = arguments.only("value");
  return int64_t{std::ranges::count_if(owner.elements(),
                                       [&](const Value& each) { return equal(each, wanted); })};
}

Value index_of_element_method(const Value& owner, Arguments& arguments) {
  const auto [wanted, start, stop] = arguments.bind({{"value"}, {"start", 0}, {"stop", Value()}});
  const size_t end = length_of(slice_of(owner, {}, stop, {}));
  for (size_t index = length_of(slice_of(owner, {}, start, {})); index < end; ++index) {
    if (equal(owner.elements()[index], wanted)) {
      return index;
    }
  }
  fail("index did not find the value");
}

Value get_method(const Value& owner, Arguments& arguments) {
  const auto [key, otherwise] = arguments.bind({{"key"}, {"default", Value()}});
  const Value* found = owner.dict().find(key);
  return found != nullptr ? *found : otherwise;
}

Value items_method(const Value& owner) { return {pairs_of(owner.dict()), Kind::Items}; }

Value keys_method(const Value& owner) { return {Elements(owner).all(), Kind::Keys}; }

Value values_method(const Value& owner) {
  List values;
  for (const Dict::Entry& entry : owner.dict().entries()) {
    values.push_back(entry.value);
  }
  return {std::move(values), Kind::Values};
}

Value fromkeys_method(const Value&, Arguments& arguments) {
  const auto [keys, value] = arguments.bind({{"iterable"}, {"value", Value()}});
  Dict made;
  for (const Value& key : Elements(keys)) {
    made.set(key, value);
  }
  return made;
}

}  // namespace

Builtins sequence_methods() {
  static constexpr NamedBuiltin kTable[] = {{"copy", without_arguments<copy_method>},
                                            {"count", count_elements_method},
                                            {"index", index_of_element_method}};
  return kTable;
}

Builtins dict_methods() {
  static constexpr NamedBuiltin kTable[] = {{"copy", without_arguments<copy_method>},
                                            {"fromkeys", fromkeys_method},
                                            {"get", get_method},
                                            {"items", without_arguments<items_method>},
                                            {"keys", without_arguments<keys_method>},
                                            {"values", without_arguments<values_method>}};
  return kTable;
}

}  // namespace tenon::models::jinja
