#include "chat/probes.hpp"

#include <algorithm>

#include "chat/markers.hpp"
#include "chat/variables.hpp"

namespace tenon::models {
namespace {

// Words that no template has of its own.
constexpr std::string_view kThought = "Thought7319";
constexpr std::string_view kAnswer = "Answer7319";
constexpr std::string_view kFunction = "function7319";

/// Templates differ in where they look for reasoning. Mistral's want nine characters in an id.
constexpr std::string_view kProbeParts = R"({
  "question": {"role": "user", "content": "Question"},
  "answer": {"role": "assistant", "content": "Answer7319"},
  "reasoning": {"role": "assistant", "content": "Answer7319", "reasoning": "Thought7319",
                "reasoning_content": "Thought7319", "thinking": "Thought7319"},
  "call": {"role": "assistant", "content": "Answer7319", "tool_calls": [
    {"id": "call00001", "type": "function",
     "function": {"name": "function7319", "arguments": {"word": "a"}}}]},
  "result": {"role": "tool", "tool_call_id": "call00001", "name": "function7319", "content": "b"},
  "tools": [{"type": "function", "function": {"name": "function7319", "description": "Does it.",
    "parameters": {"type": "object", "required": ["word"],
                   "properties": {"word": {"type": "string", "description": "A word."}}}}}]
})";

/// What follows the last `word`; nothing if there is none.
std::string_view text_after(std::string_view prompt, std::string_view word) {
  const size_t start = prompt.rfind(word);
  return start == std::string_view::npos ? "" : prompt.substr(start + word.size());
}

bool can_end_a_turn(const Tokenizer& tokenizer, int32_t token) {
  return tokenizer.is_special(token) || looks_like_marker(tokenizer.spelling(token));
}

int32_t token_after_answer(const Tokenizer& tokenizer, const jinja::Text& prompt) {
  const std::string_view rest = trim_start(text_after(prompt.view(), kAnswer));
  const Tokens found = added_tokens_in(tokenizer, rest);
  const bool follows = !found.empty() && rest.starts_with(tokenizer.spelling(found[0]));
  return follows && can_end_a_turn(tokenizer, found[0]) ? found[0] : kNoToken;
}

int32_t final_token(const Tokenizer& tokenizer, const jinja::Text& prompt) {
  const Tokens found = added_tokens_in(tokenizer, trim_end(text_after(prompt.view(), kAnswer)));
  return !found.empty() && can_end_a_turn(tokenizer, found.back()) ? found.back() : kNoToken;
}

/// Whether the token stands between two parts of the last turn, in either order.
bool stands_between(const Tokenizer& tokenizer, int32_t token, const jinja::Text& prompt,
                    std::string_view first, std::string_view second) {
  const std::string_view turn = text_after(prompt.view(), "Question");
  const size_t one = turn.rfind(first);
  const size_t other = turn.rfind(second);
  if (one == std::string_view::npos || other == std::string_view::npos) {
    return false;
  }
  const std::string_view between =
      turn.substr(0, std::max(one, other)).substr(std::min(one, other));
  return std::ranges::count(added_tokens_in(tokenizer, between), token) > 0;
}

}  // namespace

Probes::Probes(const jinja::Template& chat_template, const NamedTokens& named_tokens) {
  const OrderedJson parts = OrderedJson::parse(kProbeParts);
  const auto render = [&](std::initializer_list<const char*> turns, bool with_tools, bool goes_on) {
    OrderedJson conversation{{"tools", with_tools ? parts["tools"] : OrderedJson()},
                             {"arguments", {{"add_generation_prompt", goes_on}}}};
    for (const char* turn : turns) {
      conversation["messages"].push_back(parts[turn]);
    }
    try {
      return chat_template.render(variables_of(conversation, named_tokens).values,
                                  {.steps = 500'000, .bytes = 4 << 20});
    } catch (const jinja::Failure&) {
      return jinja::Text();
    }
  };
  // Some templates need tools, and some need reasoning in each answer.
  const bool needs_tools = render({"question"}, false, true).empty();
  reasoning = render({"question", "reasoning"}, needs_tools, false);
  answer = render({"question", "answer"}, needs_tools, false);
  answer = answer.empty() ? reasoning : answer;
  call = render({"question", "call"}, true, false);
  next_turn = render({"question", "answer", "question"}, needs_tools, true);
  tool_result = render({"question", "call", "result"}, true, true);
}

int32_t Probes::end_of_turn(const Tokenizer& tokenizer) const {
  const auto stands_inside = [&](int32_t token) {
    return stands_between(tokenizer, token, reasoning, kThought, kAnswer) ||
           stands_between(tokenizer, token, call, kAnswer, kFunction);
  };
  int32_t next = token_after_answer(tokenizer, answer);
  // In GLM's format, the start of the user's turn is what ends the assistant's.
  next = next != kNoToken ? next : token_after_answer(tokenizer, next_turn);
  if (!stands_inside(next)) {
    return next;
  }
  // That one ends only a part of a turn. The last may end the whole, unless it is there because
  // the template always starts another turn.
  const int32_t last = final_token(tokenizer, answer);
  return stands_inside(last) || last == final_token(tokenizer, next_turn) ? kNoToken : last;
}

}  // namespace tenon::models
