// In an ambiguous grammar, a single mask can take hours. XGrammar cannot be interrupted, so
// cmake/xgrammar.cmake makes its parser call in here at each byte.
#pragma once

#include <chrono>

namespace tenon::models::constraints {

/// While it lives, XGrammar's parser on this thread throws Unenforceable once the time is up.
class Deadline {
 public:
  Deadline();
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
  ~Deadline();

  void check();

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  unsigned checks_ = 0;
};

}  // namespace tenon::models::constraints
