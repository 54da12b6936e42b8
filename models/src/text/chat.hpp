// The usual chat formats. A model's template is not run: its markers say which format it is.
#pragma once

#include "text/tokenizer.hpp"

namespace tenon::models {

struct Turn {
  std::string role;
  std::string content;
};

/// The text of a conversation, up to the start of the assistant's next turn.
std::string render_chat(const Tokenizer& tokenizer, const std::vector<Turn>& turns);
/// The marker that ends the assistant's turn; empty without a known format.
std::string end_of_turn(const Tokenizer& tokenizer);

}  // namespace tenon::models
