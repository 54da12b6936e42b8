// From the command line to the engine's requests.
#pragma once

#include <nlohmann/json.hpp>

#include "commands/commands.hpp"

namespace tenon::host {

using OrderedJson = nlohmann::ordered_json;

/// All but the user's turn. It has `messages` if `chats` is set, or if the --chat file has them.
OrderedJson request_of(const Options& options, bool chats);
/// PROMPT, the --file and piped input, with an empty line between them. Piped input alone is a
/// prompt only beside --chat.
std::optional<std::string> prompt_of(const Options& options);
/// Appends a user's message, or without `messages` sets the text to continue.
void add_turn(OrderedJson& request, const std::string& turn);
std::string serialized(const OrderedJson& request);

}  // namespace tenon::host
