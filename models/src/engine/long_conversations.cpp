#include "engine/long_conversations.hpp"

#include <algorithm>

namespace tenon::models {
namespace {

bool has_role(const OrderedJson& message, const char* role) {
  return message.contains("role") && message["role"] == role;
}

}  // namespace

std::pair<ChatPrompt, int64_t> render_to_fit(const Tokenizer& tokenizer,
                                             const OrderedJson& conversation,
                                             int64_t context_length, int64_t max_tokens) {
  ChatPrompt whole = render_chat(tokenizer, conversation);
  const int64_t room_to_answer = std::min(max_tokens, context_length / 4);
  if (std::ssize(whole.tokens) + room_to_answer <= context_length) {
    return {std::move(whole), 0};
  }

  const OrderedJson& messages = conversation["messages"];
  const auto oldest = std::ranges::find_if(messages, [](const OrderedJson& each) {
    return !has_role(each, "system") && !has_role(each, "developer");
  });
  // A turn starts with a user's message, so a tool's result never loses its call.
  std::vector<int64_t> cuts{0};
  for (auto message = oldest; message != messages.end(); ++message) {
    if (message != oldest && has_role(*message, "user")) {
      cuts.push_back(message - oldest);
    }
  }
  const auto without = [&](int64_t count) {
    OrderedJson shorter = conversation;
    OrderedJson& kept = shorter["messages"];
    const auto first = kept.begin() + (oldest - messages.begin());
    kept.erase(first, first + count);
    return render_chat(tokenizer, shorter);
  };
  // All that follows a cut is computed again. With half of the context free, the next cut is far.
  const int64_t cut = *std::partition_point(cuts.begin(), cuts.end() - 1, [&](int64_t count) {
    return std::ssize(without(count).tokens) > context_length / 2;
  });
  return {without(cut), cut};
}

}  // namespace tenon::models
