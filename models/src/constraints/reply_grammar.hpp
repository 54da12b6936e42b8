// The grammar of a whole reply: reasoning, and then an answer or calls. It writes what ReplyReader
// reads.
#pragma once

#include "replies/format.hpp"

namespace tenon::models::constraints {

/// As EBNF. Nothing if the request leaves the model free. An error is INVALID_ARGUMENT.
std::optional<std::string> reply_grammar(const Tokenizer& tokenizer, const OrderedJson& request,
                                         std::string_view prompt_text);

}  // namespace tenon::models::constraints
