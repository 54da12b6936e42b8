// Tool calls, from the text that a model wrote.
#pragma once

#include "replies/format.hpp"

namespace tenon::models {

struct ToolCall {
  std::string name;
  OrderedJson arguments;
  std::string id{};  // empty if the model wrote none
};

struct ParsedCalls {
  std::vector<ToolCall> calls;  // none if the text is malformed or unfinished
  size_t bytes = 0;             // that they took
  bool unfinished = false;      // more text may make it a call
};

/// Reads one call, or one list of them, from the start of marked text.
ParsedCalls parse_calls(const ReplyFormat& format, std::string_view marked);

}  // namespace tenon::models
