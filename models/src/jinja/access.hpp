// Reaching into values, as Jinja's sandbox allows it.
#pragma once

#include "jinja/value.hpp"

namespace tenon::models::jinja {

/// `owner.name` prefers a method to an entry, and `owner[key]` an entry to a method. What is not
/// there is undefined.
Value attribute_of(const Value& owner, const Value& name);
Value item_of(const Value& owner, const Value& key);
/// Python's own attribute, which is never a dict's entry.
std::optional<Value> python_attribute(const Value& owner, const Value& name);
/// A bound that is left out is none.
Value slice_of(const Value& whole, const Value& start, const Value& stop, const Value& step);
size_t length_of(const Value& value);
bool is_iterable(const Value& value);

/// What a loop over a value gets: a string's characters, a dict's keys, a list's elements. It uses
/// a generator up.
class Elements {
 public:
  explicit Elements(const Value& iterable);

  const List& all() const { return list_.elements(); }
  size_t size() const { return all().size(); }
  List::const_iterator begin() const { return all().begin(); }
  List::const_iterator end() const { return all().end(); }

 private:
  Value list_;
};

/// Fails unless there are exactly so many elements.
List unpacked(const Value& iterable, size_t count);
/// Tuples of a key and its value.
List pairs_of(const Dict& dict);

}  // namespace tenon::models::jinja
