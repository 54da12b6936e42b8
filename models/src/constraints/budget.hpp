// Bounds the work that a hostile schema, regex or grammar can cause.
#pragma once

#include <cstdint>
#include <stdexcept>

#include "error.hpp"

namespace tenon::models::constraints {

/// A cause without its place, which `at_place` adds.
struct Unenforceable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class Body>
auto at_place(std::string_view place, Body&& body) {
  try {
    return body();
  } catch (const Unenforceable& error) {
    throw Error(TENON_INVALID_ARGUMENT, text(place, ": ", error.what()));
  }
}

class Budget {
 public:
  void spend(size_t steps) {
    spent_ += steps;
    if (spent_ > kMostSteps) {
      throw Unenforceable("it is too complex to enforce; simplify it, or lower its counts");
    }
  }

 private:
  static constexpr size_t kMostSteps = 1 << 23;
  size_t spent_ = 0;
};

/// How often something may occur. No answer is long enough to reach a larger count.
struct Counts {
  static constexpr int64_t kUnbounded = 1 << 30;

  bool bounded() const { return most < kUnbounded; }
  bool is_any() const { return least == 0 && !bounded(); }
  bool apart_from(const Counts& other) const { return most < other.least || other.most < least; }

  int64_t least = 0;
  int64_t most = kUnbounded;
};

}  // namespace tenon::models::constraints
