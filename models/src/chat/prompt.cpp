#include "chat/prompt.hpp"

#include "text/chat.hpp"

namespace tenon::models {

ChatPrompt render_chat(const Tokenizer& tokenizer, const OrderedJson& conversation) {
  std::vector<Turn> turns;
  for (const OrderedJson& message : conversation.at("messages")) {
    turns.push_back({message.at("role"), message.at("content")});
  }
  const std::string prompt = render_chat(tokenizer, turns);
  return {prompt, tokenizer.encode(prompt, false)};
}

std::string_view template_source(const Tokenizer& tokenizer, bool with_tools) {
  const auto found = tokenizer.template_sources.find("tool_use");
  return with_tools && found != tokenizer.template_sources.end() ? found->second.text
                                                                 : tokenizer.chat_template;
}

}  // namespace tenon::models
