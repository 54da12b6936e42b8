#include "jinja/arguments.hpp"

#include <algorithm>

namespace tenon::models::jinja {

void Arguments::bind(std::span<const Parameter> parameters, std::span<Value> values) const {
  if (positional.size() > parameters.size()) {
    fail(callee, " takes at most ", std::to_string(parameters.size()), " arguments");
  }
  std::ranges::copy(positional, values.begin());
  const std::span<const Parameter> open = parameters.subspan(positional.size());
  for (const Dict::Entry& entry : named.entries()) {
    if (std::ranges::count(open, entry.key.view(), &Parameter::name) == 0) {
      fail(callee, " cannot take the argument '", entry.key.view(), "'");
    }
  }
  for (size_t i = positional.size(); i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    const Value* given = named.entries().empty() ? nullptr : named.find(Text(parameter.name));
    if (given == nullptr && !parameter.otherwise) {
      fail(callee, " needs the argument '", parameter.name, "'");
    }
    values[i] = given != nullptr ? *given : *parameter.otherwise;
  }
}

Value Arguments::only(std::string_view name) const { return bind({{name}})[0]; }

Value Arguments::shift(std::string_view name) {
  if (positional.empty()) {
    fail(callee, " needs ", name);
  }
  Value first = std::move(positional.front());
  positional.erase(positional.begin());
  return first;
}

}  // namespace tenon::models::jinja
