// A Jinja template, which runs as it does in transformers' sandbox. docs/chat.md lists what it has.
#pragma once

#include "jinja/value.hpp"

namespace tenon::models::jinja {

struct Syntax;

/// Any number of threads may render it at once. A failure's cause starts with the name, the line
/// and the column.
class Template {
 public:
  Template(std::string name, std::string_view source);

  const std::string& name() const { return name_; }
  Text render(const Dict& variables, Limits limits) const;
  /// The text between its tags, and its strings.
  std::vector<std::string_view> literals() const;

 private:
  [[noreturn]] void fail_at(size_t place, const Failure& failure) const;

  std::string name_;
  std::string source_;
  std::shared_ptr<const Syntax> syntax_;
};

}  // namespace tenon::models::jinja
