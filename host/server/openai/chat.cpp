// /v1/chat/completions
#include "server/openai/choices.hpp"
#include "server/openai/conversation.hpp"
#include "server/openai/logprobs.hpp"
#include "server/openai/settings.hpp"

namespace tenon::host {
namespace {

class ChatReply final : public ChoicesReply {
 public:
  ChatReply(Members& body, const ServedModel& model, const Plan& plan)
      : ChoicesReply(body, model, plan, "chatcmpl-",
                     plan.streams ? "chat.completion.chunk" : "chat.completion"),
        tokenizer_(model.tokenizer),
        streams_(plan.streams),
        scores_(plan.settings.contains("logprobs")),
        messages_(plan.copies) {}

 private:
  struct MessageParts {
    JsonText calls = JsonText::list();
    JsonText logprobs = JsonText::list();
    int call_count = 0;
    bool has_begun = false;
  };

  void note(size_t index, const Update& update) override {
    MessageParts& message = messages_[index];
    add_logprob_entry(message.logprobs, tokenizer_, update.scores);
    if (update.kind == TENON_UPDATE_TOOL_CALL) {
      JsonText call = JsonText::object(
          {{"id", update.call_id},
           {"type", "function"},
           {"function",
            JsonText::object({{"name", update.tool_name}, {"arguments", update.text}})}});
      message.calls.push(streams_ ? call.set("index", message.call_count++) : call);
    }
  }

  void write(size_t index, const Choice& choice, JsonText& written) override {
    MessageParts& parts = messages_[index];
    const bool first = !std::exchange(parts.has_begun, true);
    JsonText message = JsonText::object();
    if (first) {
      message.set("role", "assistant").set("refusal", nullptr);
    }
    if (first || !choice.text.empty()) {
      const bool only_calls = choice.text.empty() && !parts.calls.is_empty();
      message.set("content", only_calls ? JsonText() : JsonText(choice.text));
    }
    if (!choice.reasoning.empty()) {
      message.set("reasoning_content", choice.reasoning);
    }
    if (!parts.calls.is_empty()) {
      message.set("tool_calls", std::exchange(parts.calls, JsonText::list()));
    }
    const JsonText entries = std::exchange(parts.logprobs, JsonText::list());
    written.set(streams_ ? "delta" : "message", message);
    written.set("logprobs", scores_ ? JsonText::object({{"content", entries}, {"refusal", nullptr}})
                                    : JsonText());
  }

  const Tokenizer& tokenizer_;
  bool streams_;
  bool scores_;
  std::vector<MessageParts> messages_;
};

void read_chat_message(Members& message, Conversation& conversation) {
  if (message.required_text("role") == "tool") {
    conversation.add_result(message.required_text("tool_call_id"),
                            Conversation::text_of(message, "content"));
    conversation.add_name(message);
    return;
  }
  const std::string role = Conversation::role_of(message);
  const bool is_silent = role == "assistant" && message.find("content") == nullptr;
  conversation.add_message(role, is_silent ? "" : Conversation::text_of(message, "content"));
  conversation.add_name(message);
  if (role != "assistant") {
    return;
  }
  message.skip({"annotations"});
  for (const char* key : {"reasoning", "reasoning_content"}) {
    conversation.add_reasoning(message.text(key).value_or(""));
  }
  for (Members& call : message.objects("tool_calls")) {
    call.skip({"type", "index"});
    Members function = call.required_object("function");
    conversation.add_call(call.required_text("id"), function);
  }
}

}  // namespace

Plan plan_chat(Members& body, const ServedModel& model) {
  Plan plan = plan_generation(body, model, {"max_tokens", "max_completion_tokens"});
  body.refuse_unless("functions", nullptr, "use tools");
  body.refuse_unless("function_call", nullptr, "use tool_choice");
  body.refuse_unless("modalities", Json::array({"text"}), "the model writes only text");
  body.refuse_unless("audio", nullptr, "the model writes only text");
  body.refuse_unless("web_search_options", nullptr, "the server opens no URL");
  body.refuse_unless("moderation", nullptr, "the server has no model for that");

  Conversation conversation(model);
  body.required("messages");
  for (Members& message : body.objects("messages")) {
    read_chat_message(message, conversation);
  }
  read_format(body, body.object("response_format"), plan);
  conversation.finish(body, Conversation::effort_of(body, "reasoning_effort"), plan);
  const int64_t alternatives = body.count("top_logprobs", 0, kMostAlternatives).value_or(0);
  if (body.flag("logprobs").value_or(false)) {
    plan.settings["logprobs"] = alternatives;
  } else if (alternatives > 0) {
    body.refuse("top_logprobs", "needs logprobs to be true");
  }
  plan.copies = body.count("n", 1, kMostChoices).value_or(1);
  plan.reply = std::make_unique<ChatReply>(body, model, plan);
  return plan;
}

}  // namespace tenon::host
