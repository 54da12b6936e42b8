// /v1/responses. The server keeps nothing, so each request brings its whole conversation.
#include <ctime>

#include "server/openai/conversation.hpp"
#include "server/openai/response_reply.hpp"
#include "server/openai/settings.hpp"

namespace tenon::host {
namespace {

void read_input_item(Members& item, Conversation& conversation) {
  const std::string type = item.text("type").value_or("message");
  item.skip({"id", "status"});
  if (type == "function_call") {
    conversation.add_call(item.required_text("call_id"), item);
  } else if (type == "function_call_output") {
    conversation.add_result(item.required_text("call_id"), Conversation::text_of(item, "output"));
  } else if (type == "reasoning") {
    if (const Json* summary = item.find("summary"); summary != nullptr && !summary->empty()) {
      item.leave_unread("summary");
    }
    if (item.find("content") != nullptr) {
      conversation.add_reasoning(Conversation::text_of(item, "content"));
    }
  } else if (type != "message") {
    item.refuse("type", "is \"" + shortened(type) +
                            "\", and the server takes only message, reasoning, function_call and "
                            "function_call_output");
  } else if (const std::string role = Conversation::role_of(item); role == "assistant") {
    conversation.add_answer(Conversation::text_of(item, "content"));
  } else {
    conversation.add_message(role, Conversation::text_of(item, "content"));
  }
}

void read_input(Members& body, const ServedModel& model, Plan& plan) {
  Conversation conversation(model);
  if (const std::optional<std::string> instructions = body.text("instructions")) {
    conversation.add_message("system", *instructions);
  }
  if (body.required("input").is_string()) {
    conversation.add_message("user", body.required_text("input"));
  } else {
    for (Members& item : body.objects("input")) {
      read_input_item(item, conversation);
    }
  }
  std::optional<Members> reasoning = body.object("reasoning");
  conversation.finish(
      body, reasoning ? Conversation::effort_of(*reasoning, "effort") : std::nullopt, plan);
}

/// Log probabilities are all that the server can add to a response.
bool includes_logprobs(Members& body) {
  const Json* included = body.find("include");
  if (included == nullptr) {
    return false;
  }
  if (!included->is_array()) {
    body.refuse("include", "must be a list");
  }
  const auto count = std::count(included->begin(), included->end(), "message.output_text.logprobs");
  if (count < std::ssize(*included)) {
    body.leave_unread("include");
  }
  return count > 0;
}

/// The object with only that member, or null if it lacks it.
Json only_member(const Json* object, const char* key) {
  const bool has_it = object != nullptr && !object->value(key, Json()).is_null();
  return has_it ? Json{{key, object->at(key)}} : Json();
}

/// A response repeats those settings of its request that have had an effect.
JsonText response_head(Members& body, const ServedModel& model) {
  JsonText head = JsonText::object({{"id", new_id("resp_")},
                                    {"object", "response"},
                                    {"created_at", std::time(nullptr)},
                                    {"model", model.name},
                                    {"store", false}});
  const std::pair<const char*, const char*> defaults[] = {{"instructions", "null"},
                                                          {"metadata", "{}"},
                                                          {"temperature", "null"},
                                                          {"top_p", "null"},
                                                          {"max_output_tokens", "null"},
                                                          {"top_logprobs", "0"},
                                                          {"reasoning", "null"},
                                                          {"text", R"({"format":{"type":"text"}})"},
                                                          {"tools", "[]"},
                                                          {"tool_choice", R"("auto")"},
                                                          {"parallel_tool_calls", "true"},
                                                          {"truncation", R"("disabled")"}};
  const Json narrowed{{"reasoning", only_member(body.find("reasoning"), "effort")},
                      {"text", only_member(body.find("text"), "format")}};
  for (const auto& [key, usual] : defaults) {
    const Json* given = narrowed.contains(key) ? &narrowed[key] : body.find(key);
    const bool is_given = given != nullptr && !given->is_null();
    head.set(key, JsonText::raw(is_given ? given->dump(-1, ' ', true) : usual));
  }
  return head;
}

}  // namespace

Plan plan_response(Members& body, const ServedModel& model) {
  Plan plan = plan_generation(body, model, {"max_output_tokens"});
  for (const char* key : {"previous_response_id", "conversation", "prompt"}) {
    body.refuse_unless(key, nullptr, "the server stores nothing, so send the whole input");
  }
  body.refuse_unless("background", false, "the server stores nothing");
  body.refuse_unless("moderation", nullptr, "the server has no model for that");
  body.object("stream_options");

  const std::string truncation = body.text("truncation").value_or("disabled");
  if (truncation != "auto" && truncation != "disabled") {
    body.refuse("truncation", R"(must be "auto" or "disabled")");
  }
  plan.settings["drop_turns"] = truncation == "auto";
  std::optional<Members> text = body.object("text");
  read_format(body, text ? text->object("format") : std::nullopt, plan);
  read_input(body, model, plan);
  const int64_t alternatives = body.count("top_logprobs", 0, kMostAlternatives).value_or(0);
  if (includes_logprobs(body) || alternatives > 0) {
    plan.settings["logprobs"] = alternatives;
  }
  plan.reply =
      std::make_unique<ResponseReply>(response_head(body, model), model.tokenizer, plan.streams);
  return plan;
}

}  // namespace tenon::host
