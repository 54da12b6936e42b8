// Conversations that have outgrown their context.
#pragma once

#include "chat/prompt.hpp"

namespace tenon::models {

/// The prompt of a conversation, and the number of its oldest messages that were dropped to leave
/// room for an answer. The system message and the last turn always stay, even if they do not fit.
std::pair<ChatPrompt, int64_t> render_to_fit(const Tokenizer& tokenizer,
                                             const OrderedJson& conversation,
                                             int64_t context_length, int64_t max_tokens);

}  // namespace tenon::models
