// Requests as the suite shows them, and as it hands them to a plugin.
#pragma once

#include "tenon/sdk/request.hpp"

namespace tenon::conformance {

/// For people: the precision and the attributes go by their names.
std::string describe(const sdk::Request& request);
std::string describe(const sdk::Candidate& candidate, const sdk::Schedule& schedule);
/// ", s0=3, s1=8"
std::string describe(sdk::SymbolValues symbols);

/// One node as a request of its own, whose operands are the node's inputs and then its outputs.
sdk::Request alone(const sdk::Request& whole, sdk::Node node);
/// The request with a constant in place of each symbol.
sdk::Request with_fixed_sizes(sdk::Request request, sdk::SymbolValues symbols);

/// A request that is valid during one call. Its arrays are overwritten before they are freed, so a
/// plugin that kept a pointer into them goes wrong.
class Lent {
 public:
  explicit Lent(const sdk::Request& request) : abi_(request) {}
  Lent(const Lent&) = delete;
  Lent& operator=(const Lent&) = delete;
  ~Lent();

  const TenonRequest* get() const { return abi_.get(); }

 private:
  sdk::AbiRequest abi_;
};

/// Overwrites an array that a plugin was given, once the call has returned.
void scribble(const void* array, size_t bytes);

}  // namespace tenon::conformance
