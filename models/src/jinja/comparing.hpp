// Equality, order and hashes of values.
#pragma once

#include <compare>

#include "jinja/value.hpp"

namespace tenon::models::jinja {

bool equal(const Value& left, const Value& right);
/// Fails for values that have no order between them. NaN is unordered.
std::partial_ordering order(const Value& left, const Value& right);
/// Python's `in`.
bool contains(const Value& whole, const Value& part);

bool is_hashable(const Value& value);
size_t hash_of(const Value& value);

}  // namespace tenon::models::jinja
