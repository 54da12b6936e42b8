// What a template writes for a few made-up conversations, which shows how it ends a turn and which
// markers it has.
#pragma once

#include "jinja/template.hpp"
#include "text/tokenizer.hpp"

namespace tenon::models {

/// A prompt is empty if the template fails on its conversation.
struct Probes {
  Probes(const jinja::Template& chat_template, const NamedTokens& named_tokens);

  /// The token that follows an assistant's answer, unless it also stands inside a turn; or
  /// kNoToken.
  int32_t end_of_turn(const Tokenizer& tokenizer) const;

  // Each of these ends with the assistant's turn.
  jinja::Text answer;
  jinja::Text reasoning;  // and then an answer
  jinja::Text call;       // after some words
  // These go on.
  jinja::Text next_turn;
  jinja::Text tool_result;
};

}  // namespace tenon::models
