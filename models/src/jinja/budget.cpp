#include "jinja/budget.hpp"

#include "jinja/failure.hpp"

namespace tenon::models::jinja {
namespace {

constexpr size_t kBytesInAStep = 64;
/// Half of the stack that a thread has on the systems that give it least. Frames differ between
/// compilers, so bytes are counted rather than calls.
constexpr uintptr_t kStackBytes = 512 << 10;

thread_local Budget* current_budget = nullptr;

uintptr_t stack_position() { return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)); }

}  // namespace

Budget::Budget(Limits limits)
    : limits_(limits), stack_start_(stack_position()), outer_(current_budget) {
  current_budget = this;
}

Budget::~Budget() { current_budget = outer_; }

void Budget::spend(size_t steps) {
  Budget* budget = current_budget;
  if (budget != nullptr && (budget->steps_ += static_cast<int64_t>(steps)) > budget->limits_.steps)
      [[unlikely]] {
    fail("the template does not end: it is past the limit of ",
         std::to_string(budget->limits_.steps), " steps");
  }
}

void Budget::scan(size_t bytes) { spend(1 + bytes / kBytesInAStep); }

void Budget::descend() {
  const Budget* budget = current_budget;
  if (budget != nullptr && stack_position() + kStackBytes < budget->stack_start_) [[unlikely]] {
    fail("the template nests or recurses too deeply");
  }
  spend(1);
}

void Budget::take(size_t bytes) {
  Budget* budget = current_budget;
  if (budget == nullptr) {
    return;
  }
  if (bytes > static_cast<size_t>(budget->limits_.bytes - budget->bytes_)) [[unlikely]] {
    fail("the template is past the limit of ", std::to_string(budget->limits_.bytes),
         " bytes of memory");
  }
  scan(bytes);
  budget->bytes_ += static_cast<int64_t>(bytes);
}

void Budget::give_back(size_t bytes) noexcept {
  if (Budget* budget = current_budget) {
    budget->bytes_ -= static_cast<int64_t>(bytes);
  }
}

}  // namespace tenon::models::jinja
