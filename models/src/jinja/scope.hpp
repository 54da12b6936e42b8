// The variables of one block. A loop's pass, a macro's call and a `with` each have their own.
#pragma once

#include "jinja/value.hpp"

namespace tenon::models::jinja {

class Scope {
 public:
  explicit Scope(const Scope* outer) : outer_(outer) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  /// Here or further out; null if there is none.
  const Value* find(const Value& name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
      if (const Value* found = scope->variables_.find(name)) {
        return found;
      }
    }
    return nullptr;
  }
  void set(const Value& name, Value value) { variables_.set(name, std::move(value)); }

  /// For a macro, which a namespace may keep for longer than the block that defines it.
  std::weak_ptr<const Scope> reference() {
    if (!alive_) {
      alive_ = std::shared_ptr<const Scope>(this, [](const Scope*) {});
    }
    return alive_;
  }

 private:
  const Scope* outer_;
  Dict variables_;
  std::shared_ptr<const Scope> alive_;
};

}  // namespace tenon::models::jinja
