// Generates one answer, and prints it as it comes.
#pragma once

#include "chat/request.hpp"
#include "tenon/engine.hpp"

namespace tenon::host {

struct Answer {
  TenonEndReason reason = 0;
  OrderedJson message;  // null unless the request was a conversation
  int64_t dropped_messages = 0;
};

/// The engine can still answer other requests.
struct FailedAnswer : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The text and the tool calls go to standard output, and the reasoning to standard error. With
/// `as_json` all of it is one line of standard output. Ctrl-C ends it, if that is being noted.
Answer print_answer(const Context& context, const Engine& engine, uint64_t request, bool as_json);

}  // namespace tenon::host
