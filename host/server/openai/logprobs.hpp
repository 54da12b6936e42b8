// Log probabilities, in the forms of OpenAI's endpoints. Each function takes the scores of an
// update: the token's, and then its alternatives'.
#pragma once

#include "server/json_text.hpp"
#include "server/runner.hpp"

namespace tenon::host {

/// For chats and responses. The token that ends a text is no part of it, and gets no entry.
void add_logprob_entry(JsonText& entries, const Tokenizer& tokenizer,
                       std::span<const TenonScoredToken> scores);

/// For completions, which have a list for each property of their tokens.
class LogprobColumns {
 public:
  void add(const Tokenizer& tokenizer, std::span<const TenonScoredToken> scores);
  /// Those that were added since the last call.
  JsonText flush();

 private:
  JsonText tokens_ = JsonText::list();
  JsonText logprobs_ = JsonText::list();
  JsonText alternatives_ = JsonText::list();
  JsonText offsets_ = JsonText::list();
  int64_t characters_ = 0;
};

}  // namespace tenon::host
