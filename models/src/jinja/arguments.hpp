// The arguments of a call, and how they meet a function's parameters.
#pragma once

#include <array>
#include <span>

#include "jinja/value.hpp"

namespace tenon::models::jinja {

struct Parameter {
  std::string_view name;
  std::optional<Value> otherwise{};  // without it, the argument is required
};

struct Arguments {
  /// A value for each parameter. It fails for an argument that is missing or left over.
  template <size_t kCount>
  std::array<Value, kCount> bind(const Parameter (&parameters)[kCount]) const {
    std::array<Value, kCount> values;
    bind(parameters, values);
    return values;
  }
  void bind(std::span<const Parameter> parameters, std::span<Value> values) const;
  void require_none() const { bind({}, {}); }
  Value only(std::string_view name) const;
  /// Removes the first positional one.
  Value shift(std::string_view name);

  std::string_view callee;  // for errors
  List positional{};
  Dict named{};
};

}  // namespace tenon::models::jinja
