#include "jinja/value.hpp"

#include <algorithm>

#include "jinja/comparing.hpp"

namespace tenon::models::jinja {
namespace {

std::string_view description_of(Kind kind) {
  constexpr std::string_view kDescriptions[] = {"an undefined value",
                                                "none",
                                                "a boolean",
                                                "an integer",
                                                "a float",
                                                "a string",
                                                "a list",
                                                "a tuple",
                                                "a range",
                                                "a view of keys",
                                                "a view of values",
                                                "a view of items",
                                                "a generator",
                                                "a dict",
                                                "a namespace",
                                                "a loop",
                                                "a function"};
  return kDescriptions[static_cast<size_t>(kind)];
}

[[noreturn]] void fail_for_kind(const Value& value, std::string_view wanted) {
  fail(wanted, " is needed, and this is ", value.defined().description());
}

constexpr size_t kMostUnhashed = 12;

}  // namespace

Value::Value(List elements, Kind kind) : kind_(kind) {
  for (const Value& element : elements) {
    contain(element);
  }
  object_ = share(std::move(elements));
}

Value::Value(Dict entries) : kind_(Kind::Dict) {
  for (const auto& [key, value] : entries.entries()) {
    contain(key);
    contain(value);
  }
  object_ = share(std::move(entries));
}

Value::Value(Generator generator) : kind_(Kind::Generator) {
  for (const Value& element : generator.elements) {
    contain(element);
  }
  object_ = share(std::move(generator));
}

void Value::contain(const Value& inner) {
  constexpr int kMostDepth = 256;
  if (inner.depth_ >= kMostDepth) {
    fail("a value is past the limit of ", std::to_string(kMostDepth), " levels of nesting");
  }
  depth_ = std::max<uint16_t>(depth_, inner.depth_ + 1);
}

Value Value::undefined(std::string_view reason) { return {Kind::Undefined, share(Text(reason))}; }

Value Value::undefined_variable(const Value& name) {
  Value absent(Kind::Undefined, name.object_);
  absent.integer_ = kOfVariable;
  return absent;
}

Value Value::undefined_member(const Value& owner, const Value& key) {
  if (!key.is(Kind::String)) {
    const std::string shown =
        key.is_whole() ? std::to_string(key.integer_) : "for " + std::string(key.description());
    return undefined(std::string(owner.description()) + " has no element " + shown);
  }
  Value absent(Kind::Undefined, key.object_);
  absent.integer_ = kOfMember;
  absent.owner_ = owner.kind_;
  return absent;
}

Value Value::large_integer(uint64_t whole) {
  Value large(static_cast<double>(whole));
  large.object_ = share(Text(std::to_string(whole), Origin::User));
  return large;
}

Value Value::namespace_of(Dict& members) {
  return {Kind::Namespace, std::shared_ptr<void>(std::shared_ptr<void>(), &members)};
}

Value Value::loop(std::shared_ptr<Loop> state, const Value& held) {
  Value made(Kind::Loop, std::move(state));
  made.contain(held);
  return made;
}

Value Value::function(Function call, const Value& held) {
  Value made(Kind::Function, share(std::move(call)));
  made.contain(held);
  return made;
}

bool Value::holds() const {
  if (is(Kind::Undefined) || is(Kind::None)) {
    return false;
  }
  if (is_number()) {
    return real() != 0;
  }
  if (is(Kind::String)) {
    return !text().empty();
  }
  if (is(Kind::Dict)) {
    return !dict().entries().empty();
  }
  return !has_elements() || !elements().empty();
}

std::string_view Value::description() const { return description_of(kind_); }

const Value& Value::defined() const {
  if (!is(Kind::Undefined)) {
    return *this;
  }
  const std::string_view words = static_cast<const Text*>(object_.get())->view();
  if (integer_ == kOfVariable) {
    fail("'", words, "' is undefined");
  }
  if (integer_ == kOfMember) {
    fail(description_of(owner_), " has no member '", words, "'");
  }
  fail(words);
}

template <class Object>
Object& Value::object_if(bool fits, std::string_view wanted) const {
  if (!fits) {
    fail_for_kind(*this, wanted);
  }
  return *static_cast<Object*>(object_.get());
}

int64_t Value::integer() const {
  if (!is_whole()) {
    fail_for_kind(*this, "an integer");
  }
  return integer_;
}

double Value::real() const {
  if (!is_number()) {
    fail_for_kind(*this, "a number");
  }
  return is_whole() ? static_cast<double>(integer_) : real_;
}

const Text& Value::text() const { return object_if<Text>(is(Kind::String), "a string"); }

const List& Value::elements() const { return object_if<List>(has_elements(), "a list"); }

const Dict& Value::dict() const { return object_if<Dict>(is(Kind::Dict), "a dict"); }

Dict& Value::members() const { return object_if<Dict>(is(Kind::Namespace), "a namespace"); }

Generator& Value::generator() const {
  return object_if<Generator>(is(Kind::Generator), "a generator");
}

Loop& Value::loop() const { return object_if<Loop>(is(Kind::Loop), "a loop"); }

const Function& Value::function() const {
  return object_if<Function>(is(Kind::Function), "a function");
}

const Text* Value::digits() const {
  return is(Kind::Float) ? static_cast<const Text*>(object_.get()) : nullptr;
}

Value Value::with_origin(Origin origin) const {
  Value copy = *this;
  copy.origin_ = origin;
  return copy;
}

Value Value::marked(bool mark) const {
  Value copy = *this;
  copy.marked_ = mark;
  return copy;
}

size_t Dict::place_of(const Value& key) const {
  const auto is_at = [&](size_t place) { return equal(entries_[place].key, key); };
  if (!places_.empty()) {
    const auto [first, end] = places_.equal_range(hash_of(key));
    const auto found =
        std::find_if(first, end, [&](const auto& each) { return is_at(each.second); });
    return found == end ? kNowhere : found->second;
  }
  if (!is_hashable(key)) {
    fail(key.description(), " cannot be a key");
  }
  for (size_t place = 0; place < entries_.size(); ++place) {
    if (is_at(place)) {
      return place;
    }
  }
  return kNowhere;
}

const Value* Dict::find(const Value& key) const {
  const size_t place = place_of(key);
  return place == kNowhere ? nullptr : &entries_[place].value;
}

void Dict::set(const Value& key, Value value) {
  if (const size_t place = place_of(key); place != kNowhere) {
    entries_[place].value = std::move(value);
    return;
  }
  entries_.push_back({key, std::move(value)});
  while (entries_.size() > kMostUnhashed && places_.size() < entries_.size()) {
    places_.emplace(hash_of(entries_[places_.size()].key), places_.size());
  }
}

Value tuple_of(std::initializer_list<Value> elements) { return {List(elements), Kind::Tuple}; }

}  // namespace tenon::models::jinja
