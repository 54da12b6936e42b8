// The strings and numbers in a template's source.
#pragma once

#include "jinja/value.hpp"

namespace tenon::models::jinja {

struct Literal {
  Value value;
  size_t size;  // in the source
};

/// `source` starts with its quote.
Literal string_literal(std::string_view source);
/// `source` starts with a digit. After a dot no float can stand: `rows.0.1` has two indices.
Literal number_literal(std::string_view source, bool may_be_float);

}  // namespace tenon::models::jinja
