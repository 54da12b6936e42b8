#include "jinja/comparing.hpp"

#include <algorithm>

#include "jinja/access.hpp"
#include "jinja/strings.hpp"

namespace tenon::models::jinja {
namespace {

std::partial_ordering order_of_numbers(const Value& left, const Value& right) {
  if (left.is_whole() && right.is_whole()) {
    return left.integer() <=> right.integer();
  }
  return left.real() <=> right.real();
}

bool equal_texts(std::string_view left, std::string_view right) {
  if (left.size() != right.size()) {
    return false;
  }
  Budget::scan(left.size());
  return left == right;
}

bool equal_dicts(const Dict& left, const Dict& right) {
  return left.entries().size() == right.entries().size() &&
         std::ranges::all_of(left.entries(), [&](const Dict::Entry& entry) {
           const Value* other = right.find(entry.key);
           return other != nullptr && equal(entry.value, *other);
         });
}

}  // namespace

bool equal(const Value& left, const Value& right) {
  Budget::descend();
  if (left.is(Kind::String) && right.is(Kind::String)) {
    return equal_texts(left.view(), right.view());
  }
  if (left.is_number() && right.is_number()) {
    return std::is_eq(order_of_numbers(left, right));
  }
  if (left.kind() != right.kind()) {
    return false;
  }
  if (left.is(Kind::None) || left.is(Kind::Undefined) || left.is_same_object(right)) {
    return true;
  }
  if (left.has_elements()) {
    return std::ranges::equal(left.elements(), right.elements(), equal);
  }
  return left.is(Kind::Dict) && equal_dicts(left.dict(), right.dict());
}

std::partial_ordering order(const Value& left, const Value& right) {
  Budget::descend();
  if (left.defined().is_number() && right.is_number()) {
    return order_of_numbers(left, right);
  }
  if (left.is(Kind::String) && right.is(Kind::String)) {
    Budget::scan(std::min(left.text().size(), right.text().size()));
    return left.view() <=> right.view();  // UTF-8 sorts as its code points do
  }
  if (left.kind() != right.defined().kind() || !(left.is(Kind::List) || left.is(Kind::Tuple))) {
    fail(left.description(), " and ", right.description(), " cannot be put in order");
  }
  const auto [first, second] = std::ranges::mismatch(left.elements(), right.elements(), equal);
  if (first == left.elements().end() || second == right.elements().end()) {
    return left.elements().size() <=> right.elements().size();
  }
  return order(*first, *second);
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is(Kind::String)) {
    return find_first(whole.view(), part.view()) != kNowhere;
  }
  if (whole.is(Kind::Dict)) {
    return whole.dict().find(part) != nullptr;
  }
  return std::ranges::any_of(Elements(whole), [&](const Value& each) { return equal(each, part); });
}

bool is_hashable(const Value& value) {
  Budget::descend();
  if (value.is(Kind::Tuple)) {
    return std::ranges::all_of(value.elements(), is_hashable);
  }
  return !value.is(Kind::List) && !value.is(Kind::Dict) && !value.is_view();
}

size_t hash_of(const Value& value) {
  if (!is_hashable(value)) {
    fail(value.description(), " cannot be a key");
  }
  if (value.is(Kind::String)) {
    Budget::scan(value.text().size());
    return std::hash<std::string_view>()(value.view());
  }
  if (value.is_number()) {
    return std::hash<double>()(value.real());
  }
  auto hash = static_cast<size_t>(value.kind());
  if (value.is(Kind::Tuple)) {
    for (const Value& element : value.elements()) {
      hash = hash * 31 + hash_of(element);
    }
  }
  return hash;
}

}  // namespace tenon::models::jinja
