#include "chat/prompt.hpp"

#include <algorithm>

#include "chat/markers.hpp"
#include "chat/templates.hpp"
#include "chat/variables.hpp"
#include "error.hpp"
#include "jinja/strings.hpp"

namespace tenon::models {
namespace {

const jinja::Template& template_for(const Tokenizer& tokenizer, const OrderedJson& conversation) {
  if (tokenizer.template_sources.empty()) {
    refuse(tokenizer.file, "it has no chat template: give one, or give the prompt as raw text");
  }
  const bool with_tools = !ordered_member(conversation, "tools").is_null();
  const auto found = tokenizer.chat->by_name.find(template_name(tokenizer, with_tools));
  if (found == tokenizer.chat->by_name.end()) {
    refuse(tokenizer.file, "none of its chat templates is named \"default\": give one");
  }
  if (!found->second.program) {
    throw Error(TENON_BAD_FILE, found->second.failure);
  }
  return *found->second.program;
}

/// They grow with the conversation. Many templates look at all messages for each one.
jinja::Limits limits_for(int64_t bytes, int64_t messages) {
  constexpr int64_t kMost = int64_t{1} << 32;
  const int64_t pairs = std::min(messages * messages, kMost);
  return {.steps = std::min(20'000'000 + 100 * bytes + 32 * pairs, kMost),
          .bytes = std::min((128 << 20) + 256 * bytes, kMost)};
}

/// OpenAI's API has shapes that many templates fail on. The result names the first, for an error.
std::string note_on_shapes(const OrderedJson& messages) {
  for (size_t i = 0; i < messages.size(); ++i) {
    const OrderedJson& content = ordered_member(messages[i], "content");
    for (const OrderedJson& call : ordered_member(messages[i], "tool_calls")) {
      if (ordered_member(ordered_member(call, "function"), "arguments").is_string()) {
        return text(" (messages[", i, "] has arguments as a string; try an object)");
      }
    }
    if (!content.is_string()) {
      return text(" (the content of messages[", i, "] is ", content.is_array() ? "an " : "",
                  content.type_name(), "; try a string)");
    }
  }
  return "";
}

jinja::Text rendered_prompt(const Tokenizer& tokenizer, const OrderedJson& conversation) {
  const ChatVariables variables = variables_of(conversation, tokenizer.named_tokens);
  const OrderedJson& messages = conversation["messages"];
  const jinja::Template& program = template_for(tokenizer, conversation);
  jinja::Text prompt;
  try {
    prompt = program.render(
        variables.values, limits_for(static_cast<int64_t>(variables.bytes), std::ssize(messages)));
  } catch (const jinja::Failure& failure) {
    throw Error(TENON_INVALID_ARGUMENT, failure.what() + note_on_shapes(messages));
  }
  const size_t most = (4 << 20) + 16 * variables.bytes;
  require(prompt.size() <= most, program.name(), ": the template is past the limit of ", most,
          " bytes of output");
  return prompt;
}

/// The text of the last message that an answer is to go on from.
OrderedJson& text_to_continue(OrderedJson& message, const std::string& field) {
  OrderedJson* found = message.contains(field) ? &message[field] : nullptr;
  if (found != nullptr && found->is_array()) {
    const auto part = std::find_if(found->rbegin(), found->rend(),
                                   [](const OrderedJson& each) { return each.contains("text"); });
    found = part == found->rend() ? nullptr : &(*part)["text"];
  }
  require(found != nullptr && found->is_string(),
          "continue_final_message: the last message has no text in \"", field, "\"");
  return *found;
}

/// Ends the prompt with the last message's text, which a tag behind it finds.
jinja::Text continued_prompt(const Tokenizer& tokenizer, OrderedJson conversation,
                             const std::string& field) {
  constexpr std::string_view kTag = "END_OF_THE_TEXT_TO_CONTINUE";
  OrderedJson& adds_prompt = conversation["arguments"]["add_generation_prompt"];
  require(adds_prompt != true,
          "continue_final_message and add_generation_prompt exclude each other");
  adds_prompt = false;
  OrderedJson& messages = conversation["messages"];
  require(messages.is_array() && !messages.empty(), "a conversation needs a message");
  text_to_continue(messages.back(), field).get_ref<std::string&>().append(kTag).append(" ");

  const jinja::Text whole = rendered_prompt(tokenizer, conversation);
  const size_t end = whole.view().rfind(kTag);
  require(end != std::string_view::npos,
          "continue_final_message: the template leaves out the last message's text");
  // A template that trims the space after the tag would trim the text's own.
  const bool trims = !whole.view().substr(end + kTag.size()).starts_with(' ');
  return trims ? jinja::stripped(whole.part(0, end), jinja::Side::Right) : whole.part(0, end);
}

jinja::Text prompt_of(const Tokenizer& tokenizer, const OrderedJson& conversation) {
  const OrderedJson& continues =
      ordered_member(ordered_member(conversation, "arguments"), "continue_final_message");
  if (continues.is_null() || continues == false) {
    return rendered_prompt(tokenizer, conversation);
  }
  require(continues.is_boolean() || continues.is_string(),
          "continue_final_message must be true, false or the name of a message's member");
  return continued_prompt(tokenizer, conversation,
                          continues.is_string() ? continues.get<std::string>() : "content");
}

}  // namespace

ChatPrompt render_chat(const Tokenizer& tokenizer, const OrderedJson& conversation) {
  const OrderedJson& trusts_all = ordered_member(conversation, "special_tokens");
  require(trusts_all.is_null() || trusts_all.is_boolean(), "special_tokens must be true or false");
  const jinja::Text prompt = prompt_of(tokenizer, conversation);
  if (trusts_all == true) {
    return {std::string(prompt.view()), tokenizer.encode(prompt.view(), false)};
  }
  std::set<int32_t> markers = tokenizer.chat->markers;
  add_markers(tokenizer, prompt, markers);
  std::vector<Origin> origins(prompt.size());
  for (size_t at = 0; at < origins.size(); ++at) {
    origins[at] = prompt.origin(at);
  }
  return {std::string(prompt.view()), tokenizer.encode(prompt.view(), origins, markers)};
}

std::string_view template_source(const Tokenizer& tokenizer, bool with_tools) {
  const auto found = tokenizer.template_sources.find(template_name(tokenizer, with_tools));
  return found == tokenizer.template_sources.end() ? std::string_view() : found->second.text;
}

}  // namespace tenon::models
