// What a request says about tools.
#pragma once

#include "replies/json_types.hpp"

namespace tenon::models {

struct Tool {
  std::string name;
  OrderedJson parameters;
};

struct ToolChoice {
  /// Reads `tools`, `tool_choice` and `parallel_tool_calls`. An error is INVALID_ARGUMENT.
  explicit ToolChoice(const OrderedJson& request);

  /// Null if there is none of that name.
  const Tool* find(std::string_view name) const;

  std::vector<Tool> tools;  // those that the model may call
  bool forced = false;
  bool parallel = true;
};

/// A value as an error shows it: on one line, and cut if it is long.
std::string shown(const OrderedJson& value);

}  // namespace tenon::models
