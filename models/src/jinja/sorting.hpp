// Sorting values by their keys.
#pragma once

#include "jinja/value.hpp"

namespace tenon::models::jinja {

/// `keys` has one for each element. Equal ones keep their order, also in reverse.
List sorted(const List& elements, const List& keys, bool reverse = false);

}  // namespace tenon::models::jinja
