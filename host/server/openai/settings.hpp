// The members that OpenAI's endpoints share, as members of an engine's request.
#pragma once

#include "server/plan.hpp"

namespace tenon::host {

constexpr int64_t kMostChoices = 128;
constexpr int64_t kMostAlternatives = 20;

/// A plan with the command line's defaults, and over them the request's sampling, stops and stream.
/// `limit_keys` are the endpoint's names for the most tokens, of which the last that is given wins.
Plan plan_generation(Members& body, const ServedModel& model,
                     std::initializer_list<const char*> limit_keys);
/// Takes a `response_format`, or the Responses API's `text.format`.
void read_format(Members& body, std::optional<Members> format, Plan& plan);
/// Takes a text, token ids, or a list of either, and gives a plan's prompts.
std::vector<Json> read_prompts(Members& body, const ServedModel& model, const char* key,
                               size_t most);
/// Refuses a text that is far too long for the context, without the seconds that its tokens take.
void require_room_for_text(size_t bytes, const ServedModel& model);
/// Such as "chatcmpl-" and 24 random letters and digits.
std::string new_id(std::string prefix);

}  // namespace tenon::host
