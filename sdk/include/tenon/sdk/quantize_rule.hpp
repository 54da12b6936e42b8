// The terms of the rule for quantizing in abi/scheme.h, for code that carries it out.
#pragma once

#include "tenon/sdk/scheme.hpp"

namespace tenon::sdk {

/// The codes and the scale of a writable scheme, whatever its byte layout.
struct QuantizeRule {
  TenonType value_type;
  bool full_range;
  TenonType scale_type;

  static QuantizeRule of(const Scheme& scheme);
};

/// The largest code or scale of a type.
inline float largest_value(TenonType type) { return type_info(type).largest; }

}  // namespace tenon::sdk
