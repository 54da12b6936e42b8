#include "jinja/loop.hpp"

#include "jinja/arguments.hpp"
#include "jinja/comparing.hpp"

namespace tenon::models::jinja {
namespace {

std::optional<Value> loop_method(const Value& owner, std::string_view name) {
  const auto cycle = [owner](Arguments& arguments) {
    if (arguments.positional.empty()) {
      fail("loop.cycle needs values");
    }
    return arguments.positional[owner.loop().index() % arguments.positional.size()];
  };
  const auto changed = [owner](Arguments& arguments) {
    return Value(owner.loop().changed(arguments.positional));
  };
  if (name == "cycle") {
    return Value::function(cycle, owner);
  }
  return name == "changed" ? std::optional(Value::function(changed, owner)) : std::nullopt;
}

}  // namespace

Loop::Loop(const Value& iterable, size_t depth, Condition condition, Recursion recursion)
    : source_(iterable),
      depth_(depth),
      condition_(std::move(condition)),
      recursion_(std::move(recursion)),
      conditional_(condition_) {}

std::optional<Value> Loop::advance() {
  std::optional<Value> next = element(passes_);
  passes_ += next ? 1 : 0;
  return next;
}

void Loop::finish() {
  condition_ = nullptr;
  recursion_ = nullptr;
  last_seen_.reset();
  finished_ = true;
}

size_t Loop::length() {
  element(source_.size());
  return conditional_ ? accepted_.size() : source_.size();
}

std::optional<Value> Loop::element(size_t pass) {
  while (condition_ && accepted_.size() <= pass && examined_ < source_.size()) {
    if (const Value& next = source_.all()[examined_++]; condition_(next)) {
      accepted_.push_back(next);
    }
  }
  const List& elements = conditional_ ? accepted_ : source_.all();
  return pass < elements.size() ? std::optional(elements[pass]) : std::nullopt;
}

bool Loop::changed(const Value& value) {
  const bool differs = !last_seen_ || !equal(*last_seen_, value);
  if (!finished_) {
    last_seen_ = value;
  }
  return differs;
}

Value Loop::recurse(const Value& iterable) const {
  if (!recursion_) {
    fail("only a loop that is marked 'recursive' can be called");
  }
  return recursion_(iterable);
}

std::optional<Value> loop_attribute(const Value& owner, std::string_view name) {
  Loop& loop = owner.loop();
  const size_t index = loop.index();
  const size_t base = name.ends_with('0') ? 0 : 1;
  const std::string_view counter = name.substr(0, name.size() + base - 1);
  if (counter == "index") {
    return index + base;
  }
  if (counter == "revindex") {
    return loop.length() - index - 1 + base;
  }
  if (counter == "depth") {
    return loop.depth() + base;
  }
  if (name == "first") {
    return index == 0;
  }
  if (name == "last") {
    return !loop.element(index + 1);
  }
  if (name == "length") {
    return loop.length();
  }
  if (name == "previtem") {
    return index == 0 ? Value::undefined("there is no previous item") : loop.element(index - 1);
  }
  if (name == "nextitem") {
    return loop.element(index + 1).value_or(Value::undefined("there is no next item"));
  }
  return loop_method(owner, name);
}

}  // namespace tenon::models::jinja
