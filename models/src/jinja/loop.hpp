// The variable `loop`.
#pragma once

#include "jinja/access.hpp"

namespace tenon::models::jinja {

class Loop {
 public:
  using Condition = std::function<bool(const Value& element)>;
  using Recursion = std::function<Value(const Value& iterable)>;

  /// Either function may be empty. The condition sees an element only when it is needed, and so
  /// after the passes before it have changed their namespaces.
  Loop(const Value& iterable, size_t depth, Condition condition, Recursion recursion);

  /// Starts the next pass, and returns its element.
  std::optional<Value> advance();
  /// Lets go of the functions, which refer to the interpreter's stack, and of a value that may
  /// hold the loop itself. A namespace may keep the loop for longer.
  void finish();

  size_t index() const { return passes_ - 1; }
  size_t depth() const { return depth_; }
  size_t length();
  /// The element of a pass, if there is such a pass.
  std::optional<Value> element(size_t pass);
  bool changed(const Value& value);
  Value recurse(const Value& iterable) const;

 private:
  Elements source_;
  size_t depth_;
  Condition condition_;
  Recursion recursion_;
  bool conditional_;
  size_t examined_ = 0;
  List accepted_;  // by the condition
  size_t passes_ = 0;
  std::optional<Value> last_seen_;
  bool finished_ = false;
};

std::optional<Value> loop_attribute(const Value& owner, std::string_view name);

}  // namespace tenon::models::jinja
