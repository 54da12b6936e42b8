#include "jinja/access.hpp"

#include <algorithm>

#include "jinja/builtins.hpp"
#include "jinja/comparing.hpp"
#include "jinja/loop.hpp"

namespace tenon::models::jinja {
namespace {

/// The indices that a slice takes.
struct Stride {
  Stride(int64_t length, const Value& start, const Value& stop, const Value& by)
      : step(by.is(Kind::None) ? 1 : std::clamp(by.integer(), -length - 1, length + 1)) {
    if (step == 0) {
      fail("a slice's step cannot be zero");
    }
    const int64_t lowest = step > 0 ? 0 : -1;
    const int64_t highest = length + lowest;
    const auto bound = [&](const Value& given, int64_t otherwise) {
      if (given.is(Kind::None)) {
        return otherwise;
      }
      return std::clamp(given.integer() + (given.integer() < 0 ? length : 0), lowest, highest);
    };
    first = bound(start, step > 0 ? lowest : highest);
    const int64_t distance = bound(stop, step > 0 ? highest : lowest) - first;
    count = std::max<int64_t>(0, (distance + step - (step > 0 ? 1 : -1)) / step);
  }

  int64_t step;
  int64_t first;
  int64_t count;
};

Text slice_of_text(const Text& text, const Stride& stride) {
  if (stride.step == 1) {
    const size_t start = text.start_of(stride.first);
    return text.part(start, text.start_of(stride.first + stride.count) - start);
  }
  MeteredVector<size_t> starts;
  text.each_character([&](char32_t, size_t start, size_t) { starts.push_back(start); });
  Text taken;
  for (int64_t i = 0; i < stride.count; ++i) {
    const size_t start = starts[stride.first + i * stride.step];
    taken.append(text, start, character_bytes(text.view()[start]));
  }
  return taken;
}

/// Python's own `owner[key]`.
std::optional<Value> python_item(const Value& owner, const Value& key) {
  if (owner.is(Kind::Dict)) {
    const Value* found = is_hashable(key) ? owner.dict().find(key) : nullptr;
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  if (!key.is_whole() || !(owner.is_indexed() || owner.is(Kind::String))) {
    return std::nullopt;
  }
  const auto length = static_cast<int64_t>(length_of(owner));
  const int64_t index = key.integer() + (key.integer() < 0 ? length : 0);
  if (index < 0 || index >= length) {
    return std::nullopt;
  }
  if (owner.is_indexed()) {
    return owner.elements()[index];
  }
  const size_t start = owner.text().start_of(index);
  const Value character = owner.text().part(start, character_bytes(owner.view()[start]));
  return character.marked(owner.is_markup());
}

List used_up(Generator& generator) {
  List rest(generator.elements.begin() + static_cast<int64_t>(generator.next),
            generator.elements.end());
  generator.next = generator.elements.size();
  if (generator.failure) {
    std::rethrow_exception(generator.failure);
  }
  return rest;
}

Value as_list(const Value& iterable) {
  if (iterable.has_elements()) {
    return iterable;
  }
  List elements;
  if (iterable.is(Kind::String)) {
    iterable.text().each_character([&](char32_t, size_t start, size_t bytes) {
      elements.emplace_back(iterable.text().part(start, bytes));
    });
  } else if (iterable.is(Kind::Dict)) {
    for (const Dict::Entry& entry : iterable.dict().entries()) {
      elements.push_back(entry.key);
    }
  } else if (iterable.is(Kind::Generator)) {
    elements = used_up(iterable.generator());
  } else if (!iterable.is(Kind::Undefined)) {
    fail(iterable.description(), " has no elements to go through");
  }
  return elements;
}

}  // namespace

std::optional<Value> python_attribute(const Value& owner, const Value& name) {
  if (owner.defined().is(Kind::Namespace)) {
    const Value* found = owner.members().find(name);
    if (found != nullptr && name.view().starts_with('_')) {
      return Value::undefined("a member whose name starts with '_' cannot be read");
    }
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  if (owner.is(Kind::Loop)) {
    return loop_attribute(owner, name.view());
  }
  if (owner.is_group() && (name.view() == "grouper" || name.view() == "list")) {
    return owner.elements()[name.view() == "list" ? 1 : 0];
  }
  return method_of(owner, name.view());
}

Value attribute_of(const Value& owner, const Value& name) {
  std::optional<Value> found = python_attribute(owner, name);
  if (!found) {
    found = python_item(owner, name);
  }
  return found ? std::move(*found) : Value::undefined_member(owner, name);
}

Value item_of(const Value& owner, const Value& key) {
  std::optional<Value> found = python_item(owner.defined(), key);
  if (!found && key.is(Kind::String)) {
    found = python_attribute(owner, key);
  }
  return found ? std::move(*found) : Value::undefined_member(owner, key);
}

Value slice_of(const Value& whole, const Value& start, const Value& stop, const Value& step) {
  if (!whole.defined().is_indexed() && !whole.is(Kind::String)) {
    fail(whole.description(), " cannot be sliced");
  }
  const Stride stride(static_cast<int64_t>(length_of(whole)), start, stop, step);
  if (whole.is(Kind::String)) {
    return Value(slice_of_text(whole.text(), stride)).marked(whole.is_markup());
  }
  List taken;
  taken.reserve(stride.count);
  for (int64_t i = 0; i < stride.count; ++i) {
    taken.push_back(whole.elements()[stride.first + i * stride.step]);
  }
  return {std::move(taken), whole.kind()};
}

size_t length_of(const Value& value) {
  if (value.has_elements()) {
    return value.elements().size();
  }
  switch (value.kind()) {
    case Kind::Undefined:
      return 0;
    case Kind::String:
      return value.text().length();
    case Kind::Dict:
      return value.dict().entries().size();
    case Kind::Loop:
      return value.loop().length();
    default:
      fail(value.description(), " has no length");
  }
}

bool is_iterable(const Value& value) {
  return value.has_elements() || value.is(Kind::Undefined) || value.is(Kind::String) ||
         value.is(Kind::Dict) || value.is(Kind::Generator);
}

Elements::Elements(const Value& iterable) : list_(as_list(iterable)) {}

List unpacked(const Value& iterable, size_t count) {
  const Elements elements(iterable);
  if (elements.size() != count) {
    fail(std::to_string(count), " values are needed, and there are ",
         std::to_string(elements.size()));
  }
  return elements.all();
}

List pairs_of(const Dict& dict) {
  List pairs;
  for (const auto& [key, value] : dict.entries()) {
    pairs.push_back(tuple_of({key, value}));
  }
  return pairs;
}

}  // namespace tenon::models::jinja
