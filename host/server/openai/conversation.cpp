#include "server/openai/conversation.hpp"

#include "server/openai/settings.hpp"
#include "server/openai/tools.hpp"

namespace tenon::host {
namespace {

constexpr size_t kMostMessages = 4096;
constexpr size_t kMostVariableBytes = 64 << 10;
constexpr size_t kMostEffortBytes = 64;

Json template_arguments(Members& body, const Json& defaults,
                        const std::optional<std::string>& reasoning_effort) {
  Json arguments = defaults.value("arguments", Json::object());
  if (reasoning_effort) {
    arguments["enable_thinking"] = *reasoning_effort != "none";
    arguments["reasoning_effort"] = *reasoning_effort;
  }
  body.require_within("chat_template_kwargs", kMostVariableBytes);
  if (std::optional<Members> given = body.object("chat_template_kwargs")) {
    arguments.update(given->whole());
  }
  for (const char* key : {"add_generation_prompt", "continue_final_message"}) {
    if (const std::optional<bool> flag = body.flag(key)) {
      arguments[key] = *flag;
    }
  }
  return arguments;
}

}  // namespace

Conversation::Conversation(const ServedModel& model) : model_(model) {
  if (!model.tokenizer.has_chat()) {
    throw ApiError(400, model.name +
                            " has no chat template: use /v1/completions, or start the server with "
                            "--chat-template");
  }
}

std::string Conversation::role_of(Members& message) {
  const std::string role = message.required_text("role");
  if (role != "system" && role != "developer" && role != "user" && role != "assistant") {
    message.refuse("role", "is \"" + shortened(role) + "\", which is no role here");
  }
  return role == "developer" ? "system" : role;
}

std::string Conversation::text_of(Members& message, const char* key) {
  const Json& content = message.required(key);
  if (content.is_string()) {
    return content;
  }
  if (!content.is_array()) {
    message.refuse(key, "must be a string or a list of parts");
  }
  std::string joined;
  for (Members& part : message.objects(key)) {
    const std::string type = part.required_text("type");
    if (!type.ends_with("text") && type != "refusal") {
      part.refuse("type", "is \"" + shortened(type) + "\", and the server takes only text");
    }
    part.skip({"annotations", "logprobs"});
    joined += joined.empty() ? "" : "\n";
    joined += part.required_text(type == "refusal" ? "refusal" : "text");
  }
  return joined;
}

std::optional<std::string> Conversation::effort_of(Members& object, const char* key) {
  object.require_within(key, kMostEffortBytes);
  return object.text(key);
}

void Conversation::add_message(const std::string& role, const std::string& content) {
  if (messages_.size() == kMostMessages) {
    throw ApiError(400, "the conversation is past the limit of " + std::to_string(kMostMessages) +
                            " messages");
  }
  // Many templates take only one system message.
  if (role == "system" && messages_.size() == 1 && messages_[0]["role"] == "system") {
    messages_[0]["content"].get_ref<std::string&>() += "\n\n" + content;
    return;
  }
  messages_.push_back({{"role", role}, {"content", content}});
}

/// A result has its call's name already, and system messages that are joined keep the first name.
void Conversation::add_name(Members& message) {
  const std::optional<std::string> name = message.text("name");
  if (name && messages_.back().emplace("name", *name).first.value() != *name) {
    message.leave_unread("name");
  }
}

Json& Conversation::assistants_message() {
  if (messages_.empty() || messages_.back()["role"] != "assistant") {
    add_message("assistant", "");
  }
  return messages_.back();
}

void Conversation::add_reasoning(const std::string& reasoning) {
  if (!reasoning.empty()) {
    assistants_message()["reasoning_content"] = reasoning;
  }
}

void Conversation::add_answer(const std::string& content) {
  auto& text = assistants_message()["content"].get_ref<std::string&>();
  text += (text.empty() ? "" : "\n\n") + content;
}

void Conversation::add_call(const std::string& id, Members& function) {
  const std::string name = function.required_text("name");
  Json arguments = function.required("arguments");
  if (arguments.is_string()) {
    const std::string text = arguments;
    arguments = parse_bounded(text.empty() ? "{}" : text, function.path_of("arguments"));
  }
  if (!arguments.is_object()) {
    function.refuse("arguments", "must hold a JSON object");
  }
  called_tools_[id] = name;
  assistants_message()["tool_calls"].push_back(
      {{"id", id},
       {"type", "function"},
       {"function", {{"name", name}, {"arguments", std::move(arguments)}}}});
}

void Conversation::add_result(const std::string& call_id, const std::string& content) {
  add_message("tool", content);
  messages_.back()["tool_call_id"] = call_id;
  if (const auto tool = called_tools_.find(call_id); tool != called_tools_.end()) {
    messages_.back()["name"] = tool->second;
  }
}

void Conversation::finish(Members& body, const std::optional<std::string>& reasoning_effort,
                          Plan& plan) {
  const Json& defaults = model_.defaults;
  if (messages_.empty()) {
    throw ApiError(400, "the conversation has no message");
  }
  // A value that is no string is at least a byte of the prompt.
  const JsonSize size = size_of(messages_);
  const size_t bytes = size.characters + size.values;
  require_room_for_text(plan.settings.value("drop_turns", false) ? 0 : bytes, model_);
  if (messages_[0]["role"] != "system") {
    messages_.insert(messages_.begin(), defaults["messages"].begin(), defaults["messages"].end());
  }
  // Templates read reasoning under one of three names. That of gpt-oss is "thinking", and it
  // refuses a call that comes with both reasoning and text.
  for (Json& message : messages_) {
    if (const Json reasoning = message.value("reasoning_content", Json()); !reasoning.is_null()) {
      message["reasoning"] = reasoning;
      if (!message.contains("tool_calls") || message["content"].get<std::string_view>().empty()) {
        message["thinking"] = reasoning;
      }
    }
  }
  plan.prompts.emplace_back()["messages"] = std::move(messages_);
  plan.settings["arguments"] = template_arguments(body, defaults, reasoning_effort);
  plan.settings["special_tokens"] = defaults.value("special_tokens", false);
  read_tools(body, defaults, plan);
}

}  // namespace tenon::host
