// A conversation as the variables of a template, whose strings know who wrote them.
#pragma once

#include "chat/ordered_json.hpp"
#include "jinja/value.hpp"
#include "text/tokenizer.hpp"

namespace tenon::models {

struct ChatVariables {
  jinja::Dict values;
  size_t bytes = 0;  // about the conversation's size as JSON
};

/// Those that transformers passes. A conversation of the wrong shape is INVALID_ARGUMENT.
ChatVariables variables_of(const OrderedJson& conversation, const NamedTokens& named_tokens);

/// Null if `object` lacks the key, or is no object.
const OrderedJson& ordered_member(const OrderedJson& object, std::string_view key);

}  // namespace tenon::models
