// A request as a later host would have it: each of its structs is longer.
#pragma once

#include <list>

#include "harness/session.hpp"

namespace tenon::conformance {

class Lengthened {
 public:
  explicit Lengthened(const sdk::Request& request);

  const TenonRequest* get() const { return request_; }

 private:
  /// Copies an array, and lets `change` lengthen what each element points to.
  template <class Struct, class Change>
  const Struct* lengthen(const Struct* first, uint32_t count, const Change& change);
  const TenonExpression* lengthen(const TenonExpression* expression);

  sdk::AbiRequest abi_;
  std::list<Bytes> arrays_;
  const TenonRequest* request_;
};

}  // namespace tenon::conformance
