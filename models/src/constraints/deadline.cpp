#include "constraints/deadline.hpp"

#include "constraints/budget.hpp"

namespace tenon::models::constraints {
namespace {

thread_local Deadline* current_deadline = nullptr;

}  // namespace

Deadline::Deadline() { current_deadline = this; }
Deadline::~Deadline() { current_deadline = nullptr; }

void Deadline::check() {
  constexpr unsigned kChecksOfReading = 16;
  constexpr std::chrono::seconds kLongest{10};
  if (++checks_ % kChecksOfReading == 0 && std::chrono::steady_clock::now() - start_ > kLongest) {
    throw Unenforceable(text("it took over ", kLongest.count(),
                             " s for one token; make its grammar smaller or less ambiguous"));
  }
}

}  // namespace tenon::models::constraints

namespace xgrammar {

void CheckDeadline() {
  if (auto* deadline = tenon::models::constraints::current_deadline) {
    deadline->check();
  }
}

}  // namespace xgrammar
