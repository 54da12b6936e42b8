// The added tokens that a template uses to mark up a conversation, though the tokenizer does not
// flag them as special: DeepSeek's <｜User｜>, or Qwen's </tool_response>.
#pragma once

#include "jinja/text.hpp"
#include "text/tokenizer.hpp"

namespace tenon::models {

/// The added tokens that valid UTF-8 spells, in order.
Tokens added_tokens_in(const Tokenizer& tokenizer, std::string_view characters);
/// Tells `<think>` and `[INST]` from added tokens that are words or runs of white space.
bool looks_like_marker(std::string_view spelling);

/// Adds the markers that a template's own text spells.
void add_markers(const Tokenizer& tokenizer, std::string_view own, std::set<int32_t>& markers);
/// Adds those in the parts of a prompt that the template wrote. It may build them from pieces.
void add_markers(const Tokenizer& tokenizer, const jinja::Text& prompt, std::set<int32_t>& markers);

}  // namespace tenon::models
