#include "server/openai/response_reply.hpp"

#include "server/openai/logprobs.hpp"
#include "server/openai/settings.hpp"

namespace tenon::host {

ResponseReply::ResponseReply(JsonText head, const Tokenizer& tokenizer, bool streams)
    : head_(std::move(head)), tokenizer_(tokenizer), streams_(streams) {
  for (const char* type : {"response.created", "response.in_progress"}) {
    emit(type, JsonText::object({{"response", response("in_progress")}}));
  }
}

void ResponseReply::take(size_t /*part*/, const Update& update) {
  if (!update.scores.empty()) {
    scores_.push_back(update.scores);
  } else if (update.kind == TENON_UPDATE_TEXT || update.kind == TENON_UPDATE_REASONING) {
    add_text(update);
  } else if (update.kind == TENON_UPDATE_TOOL_CALL) {
    add_call(update);
  } else if (update.kind == TENON_UPDATE_END) {
    cut_short_ = update.reason == TENON_END_LENGTH || update.reason == TENON_END_CONTEXT;
    close_item(cut_short_ ? "incomplete" : "completed");
    usage_ = JsonText::object(
        {{"input_tokens", update.prompt_tokens},
         {"input_tokens_details",
          JsonText::object({{"cached_tokens", update.cached_tokens}, {"cache_write_tokens", 0}})},
         {"output_tokens", update.generated_tokens},
         {"output_tokens_details", JsonText::object({{"reasoning_tokens", reasoning_tokens_}})},
         {"total_tokens", update.prompt_tokens + update.generated_tokens}});
  }
}

void ResponseReply::add_text(const Update& update) {
  const bool reasons = update.kind == TENON_UPDATE_REASONING;
  if (!item_ || item_->reasons != reasons) {
    close_item("completed");
    item_ = TextItem{reasons, new_id(reasons ? "rs_" : "msg_")};
    emit("response.output_item.added",
         JsonText::object({{"output_index", output_count_},
                           {"item", whole_item("in_progress", JsonText::list())}}));
    emit("response.content_part.added", place_in_item().set("part", part_of_item()));
  }
  item_->text += update.text;
  JsonText delta = place_in_item().set("delta", update.text);
  const auto scores = std::exchange(scores_, {});
  if (reasons) {
    reasoning_tokens_ = update.generated_tokens;
    emit("response.reasoning_text.delta", delta);
    return;
  }
  JsonText logprobs = JsonText::list();
  for (const std::vector<TenonScoredToken>& each : scores) {
    add_logprob_entry(logprobs, tokenizer_, each);
  }
  item_->logprobs.extend(logprobs);
  emit("response.output_text.delta", delta.set("logprobs", logprobs));
}

void ResponseReply::add_call(const Update& update) {
  close_item("completed");
  scores_.clear();
  const std::string id = new_id("fc_");
  const auto call = [&](const char* status, const std::string& arguments) {
    return JsonText::object({{"id", id},
                             {"type", "function_call"},
                             {"status", status},
                             {"call_id", update.call_id},
                             {"name", update.tool_name},
                             {"arguments", arguments}});
  };
  const JsonText place = JsonText::object({{"item_id", id}, {"output_index", output_count_}});
  emit("response.output_item.added",
       JsonText::object({{"output_index", output_count_}, {"item", call("in_progress", "")}}));
  emit("response.function_call_arguments.delta", JsonText(place).set("delta", update.text));
  emit("response.function_call_arguments.done",
       JsonText(place).set("name", update.tool_name).set("arguments", update.text));
  add_output(call("completed", update.text));
}

void ResponseReply::close_item(const char* status) {
  if (!item_) {
    return;
  }
  JsonText done = place_in_item().set("text", item_->text);
  if (item_->reasons) {
    emit("response.reasoning_text.done", done);
  } else {
    emit("response.output_text.done", done.set("logprobs", item_->logprobs));
  }
  const JsonText part = part_of_item();
  emit("response.content_part.done", place_in_item().set("part", part));
  add_output(whole_item(status, JsonText::list().push(part)));
  item_.reset();
}

void ResponseReply::add_output(const JsonText& item) {
  emit("response.output_item.done",
       JsonText::object({{"output_index", output_count_++}, {"item", item}}));
  output_.push(item);
}

JsonText ResponseReply::part_of_item() const {
  if (item_->reasons) {
    return JsonText::object({{"type", "reasoning_text"}, {"text", item_->text}});
  }
  return JsonText::object({{"type", "output_text"},
                           {"text", item_->text},
                           {"annotations", JsonText::list()},
                           {"logprobs", item_->logprobs}});
}

JsonText ResponseReply::whole_item(const char* status, const JsonText& content) const {
  JsonText item = JsonText::object({{"id", item_->id}, {"status", status}, {"content", content}});
  return item_->reasons ? item.set("type", "reasoning").set("summary", JsonText::list())
                        : item.set("type", "message").set("role", "assistant");
}

JsonText ResponseReply::place_in_item() const {
  return JsonText::object(
      {{"item_id", item_->id}, {"output_index", output_count_}, {"content_index", 0}});
}

JsonText ResponseReply::response(const char* status, const JsonText& error) const {
  JsonText whole = head_;
  whole.set("status", status).set("error", error).set("output", output_).set("usage", usage_);
  whole.set("incomplete_details",
            cut_short_ ? JsonText::object({{"reason", "max_output_tokens"}}) : JsonText());
  return whole;
}

void ResponseReply::emit(const std::string& type, JsonText members) {
  if (streams_) {
    members.set("type", type).set("sequence_number", event_count_++);
    events_ += "event: " + type + '\n' + event_of(members);
  }
}

std::string ResponseReply::finish() {
  const std::string status = cut_short_ ? "incomplete" : "completed";
  JsonText whole = response(status.c_str());
  if (!streams_) {
    return std::move(whole).release();
  }
  emit("response." + status, JsonText::object({{"response", whole}}));
  return events();
}

std::string ResponseReply::fail(const ApiError& error) {
  close_item("incomplete");
  const JsonText cause = JsonText::object({{"code", "server_error"}, {"message", error.what()}});
  emit("response.failed", JsonText::object({{"response", response("failed", cause)}}));
  return events();
}

}  // namespace tenon::host
