#include "server/openai/choices.hpp"

#include <ctime>

#include "server/openai/settings.hpp"

namespace tenon::host {
namespace {

JsonText finish_reason(TenonEndReason reason) {
  switch (reason) {
    case 0:
      return nullptr;
    case TENON_END_TOOL_CALLS:
      return "tool_calls";
    case TENON_END_LENGTH:
    case TENON_END_CONTEXT:
      return "length";
    default:
      return "stop";
  }
}

}  // namespace

ChoicesReply::ChoicesReply(Members& body, const ServedModel& model, const Plan& plan,
                           const std::string& id_prefix, std::string_view object)
    : head_(JsonText::object({{"id", new_id(id_prefix)},
                              {"object", object},
                              {"created", std::time(nullptr)},
                              {"model", model.name}})),
      choices_(plan.prompts.size() * plan.copies),
      copies_(plan.copies),
      streams_(plan.streams) {
  if (std::optional<Members> options = body.object("stream_options")) {
    streams_usage_ = options->flag("include_usage").value_or(false);
  }
}

void ChoicesReply::take(size_t part, const Update& update) {
  Choice& choice = choices_[part];
  // Tokens come several at once if the engine starts before a worker has handed the request over.
  if (streams_ && choice.has_news && update.kind == TENON_UPDATE_TOKEN) {
    add_chunk(part);
  }
  choice.has_news = choice.has_news || update.kind != TENON_UPDATE_END;
  if (update.kind == TENON_UPDATE_TEXT) {
    choice.text += update.text;
  } else if (update.kind == TENON_UPDATE_REASONING) {
    choice.reasoning += update.text;
    choice.reasoning_tokens = update.generated_tokens;
  } else if (update.kind == TENON_UPDATE_END) {
    choice.reason = update.reason;
    generated_tokens_ += update.generated_tokens;
    reasoning_tokens_ += choice.reasoning_tokens;
    if (part % copies_ == 0) {
      prompt_tokens_ += update.prompt_tokens;
      cached_tokens_ += update.cached_tokens;
    }
  }
  note(part, update);
}

size_t ChoicesReply::bytes_added(size_t part, const Update& update) const {
  constexpr size_t kBytesOfChunk = 250;
  const bool starts_chunk = streams_ && update.kind == TENON_UPDATE_TOKEN;
  return Reply::bytes_added(part, update) + (starts_chunk ? kBytesOfChunk : 0);
}

JsonText ChoicesReply::flush(size_t index) {
  Choice& choice = choices_[index];
  JsonText written = JsonText::object({{"index", index}});
  write(index, choice, written);
  written.set("finish_reason", finish_reason(choice.reason));
  choice.text.clear();
  choice.reasoning.clear();
  choice.has_news = false;
  choice.reason = 0;
  return written;
}

void ChoicesReply::add_chunk(size_t index) {
  JsonText chunk = head_;
  chunk.set("choices", JsonText::list().push(flush(index)));
  unsent_events_ += event_of(streams_usage_ ? chunk.set("usage", nullptr) : chunk);
}

/// Each token gets a chunk even if it has no text yet, so that clients see the answer's pace.
std::string ChoicesReply::events() {
  for (size_t index = 0; index < choices_.size(); ++index) {
    Choice& choice = choices_[index];
    // Some clients read nothing else in the chunk that ends a choice.
    const TenonEndReason reason = std::exchange(choice.reason, 0);
    if (choice.has_news) {
      add_chunk(index);
    }
    if (reason != 0) {
      choice.reason = reason;
      add_chunk(index);
    }
  }
  return std::exchange(unsent_events_, {});
}

std::string ChoicesReply::finish() {
  JsonText choices = JsonText::list();
  for (size_t index = 0; index < choices_.size() && !streams_; ++index) {
    choices.push(flush(index));
  }
  head_.set("choices", choices).set("usage", usage());
  if (!streams_) {
    return std::move(head_).release();
  }
  return (streams_usage_ ? event_of(head_) : "") + "data: [DONE]\n\n";
}

JsonText ChoicesReply::usage() const {
  return JsonText::object(
      {{"prompt_tokens", prompt_tokens_},
       {"completion_tokens", generated_tokens_},
       {"total_tokens", prompt_tokens_ + generated_tokens_},
       {"prompt_tokens_details", JsonText::object({{"cached_tokens", cached_tokens_}})},
       {"completion_tokens_details", JsonText::object({{"reasoning_tokens", reasoning_tokens_}})}});
}

}  // namespace tenon::host
