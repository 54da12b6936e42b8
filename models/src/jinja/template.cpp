#include "jinja/template.hpp"

#include <algorithm>

#include "jinja/interpreter.hpp"

namespace tenon::models::jinja {

Template::Template(std::string name, std::string_view source)
    : name_(std::move(name)), source_(with_plain_line_ends(source)) {
  const Budget budget({.steps = 50'000'000, .bytes = 256 << 20});
  Place place = 0;
  try {
    auto syntax = std::make_shared<Syntax>();
    parse(source_, *syntax, place);
    syntax_ = std::move(syntax);
  } catch (const Failure& failure) {
    fail_at(place, failure);
  }
}

Text Template::render(const Dict& variables, Limits limits) const {
  const Budget budget(limits);
  Place place = 0;
  try {
    return Interpreter(place).render(syntax_->body, variables);
  } catch (const Failure& failure) {
    fail_at(place, failure);
  }
}

std::vector<std::string_view> Template::literals() const {
  std::vector<std::string_view> all;
  for (const Expression& node : syntax_->expressions) {
    if (node.form == Form::Constant && node.value.is(Kind::String)) {
      all.push_back(node.value.view());
    }
  }
  return all;
}

void Template::fail_at(size_t place, const Failure& failure) const {
  const std::string_view before = std::string_view(source_).substr(0, place);
  const std::string_view in_line = before.substr(before.rfind('\n') + 1);
  const auto line = std::ranges::count(before, '\n') + 1;
  const auto column =
      std::ranges::count_if(in_line, [](char byte) { return (byte & 0xc0) != 0x80; }) + 1;
  throw Failure(name_ + ", line " + std::to_string(line) + ", column " + std::to_string(column) +
                ": " + failure.what());
}

}  // namespace tenon::models::jinja
