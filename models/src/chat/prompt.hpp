// From a conversation to a prompt, through the model's own template.
#pragma once

#include "chat/ordered_json.hpp"
#include "text/tokenizer.hpp"

namespace tenon::models {

struct ChatPrompt {
  std::string text;
  Tokens tokens;
};

/// Reads the members `messages`, `tools`, `arguments` and `special_tokens`, and ignores others.
/// docs/chat.md describes them.
ChatPrompt render_chat(const Tokenizer& tokenizer, const OrderedJson& conversation);

/// The text of the template that such a conversation gets. Empty if there is none.
std::string_view template_source(const Tokenizer& tokenizer, bool with_tools);

}  // namespace tenon::models
