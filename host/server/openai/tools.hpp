// From OpenAI's `tools`, `tool_choice` and `parallel_tool_calls` to the engine's.
#pragma once

#include "server/plan.hpp"

namespace tenon::host {

void read_tools(Members& body, const Json& defaults, Plan& plan);

}  // namespace tenon::host
