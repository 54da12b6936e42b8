// The numbers that a schema allows, as texts.
#pragma once

#include <optional>

#include "chat/ordered_json.hpp"
#include "constraints/automaton.hpp"

namespace tenon::models::constraints {

struct NumberBound {
  /// It holds every 64-bit integer exactly.
  long double wide() const { return value.get<long double>(); }

  OrderedJson value;
  bool exclusive = false;
};

struct NumberLimits {
  void raise_least(const NumberBound& bound);
  void lower_most(const NumberBound& bound);
  bool admit(const OrderedJson& number) const;
  bool apart_from(const NumberLimits& other) const;

  std::optional<NumberBound> least;
  std::optional<NumberBound> most;
  std::vector<double> divisors;
};

/// Validators divide in binary floating point, where 0.07 is no multiple of 0.01. So only whole
/// numbers and sixteenths are safe.
bool is_exact_divisor(double divisor);

/// Their digits are few enough that no reader rounds one across a bound.
Automaton number_texts(const NumberLimits& limits, bool only_integers, Budget& budget);

}  // namespace tenon::models::constraints
