// The time, memory and stack that a template may use. A template comes with a model's files, and
// is trusted no more than they are.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace tenon::models::jinja {

struct Limits {
  int64_t steps;  // one is about the work of evaluating one node
  int64_t bytes;  // of the values that are alive at once
};

/// While it lives, the functions below count this thread's work, and fail past a limit. Without a
/// budget they do nothing.
class Budget {
 public:
  explicit Budget(Limits limits);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  static void spend(size_t steps);
  /// For bytes that are copied or searched in bulk.
  static void scan(size_t bytes);
  /// One step, which also checks the stack. Every function that recurses calls it.
  static void descend();
  static void take(size_t bytes);
  static void give_back(size_t bytes) noexcept;

 private:
  Limits limits_;
  int64_t steps_ = 0;
  int64_t bytes_ = 0;
  uintptr_t stack_start_;
  Budget* outer_;
};

/// An allocator that draws on the budget.
template <class Element>
struct Metered {
  using value_type = Element;

  Metered() = default;
  template <class Other>
  Metered(const Metered<Other>&) noexcept {}

  Element* allocate(size_t count) {
    Budget::take(bytes_of(count));
    return std::allocator<Element>().allocate(count);
  }
  void deallocate(Element* first, size_t count) noexcept {
    Budget::give_back(bytes_of(count));
    std::allocator<Element>().deallocate(first, count);
  }
  bool operator==(const Metered&) const = default;

 private:
  static size_t bytes_of(size_t count) { return count * sizeof(Element[1]); }
};

using MeteredString = std::basic_string<char, std::char_traits<char>, Metered<char>>;
template <class Element>
using MeteredVector = std::vector<Element, Metered<Element>>;

template <class Object>
std::shared_ptr<Object> share(Object object) {
  return std::allocate_shared<Object>(Metered<Object>(), std::move(object));
}

}  // namespace tenon::models::jinja
