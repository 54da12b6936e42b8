// What a request says about tools.
#pragma once

#include <memory>

#include "replies/json_types.hpp"

namespace tenon::models {

struct Tool {
  std::string name;
  mutable OrderedJson parameters;  // null while they are packed
  bool strict = false;             // its arguments follow them even if no call is forced
  /// Their text, which takes far less memory, and which the copies of a request share.
  std::shared_ptr<const std::string> packed{};

  void pack();
  /// For one thread at a time.
  const OrderedJson& unpacked() const;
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
