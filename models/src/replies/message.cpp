#include "chat/prompt.hpp"
#include "replies/reader.hpp"

namespace tenon::models {
namespace {

/// Mistral's templates take reasoning as a block of the content.
constexpr std::string_view kContentBlocks = "content";

OrderedJson reasoning_members(std::string_view key, const std::string& reasoning,
                              const std::string& content) {
  OrderedJson members = {{"content", content}};
  if (key != kContentBlocks) {
    members[key] = reasoning;
    return members;
  }
  members[key] = OrderedJson::array(
      {{{"type", "thinking"}, {"thinking", reasoning}}, {{"type", "text"}, {"text", content}}});
  return members;
}

std::string_view reasoning_key(const Tokenizer& tokenizer) {
  if (template_source(tokenizer, true).find("[THINK]") != std::string_view::npos &&
      render_probe(tokenizer, reasoning_members(kContentBlocks, "probe_thought", ""))
              .find("[THINK]probe_thought") != std::string::npos) {
    return kContentBlocks;
  }
  for (const std::string_view key : {"reasoning_content", "thinking", "reasoning"}) {
    const std::string written =
        render_probe(tokenizer, reasoning_members(key, "probe_thought", ""));
    if (written.find("probe_thought") != std::string::npos) {
      return key;
    }
  }
  return "reasoning_content";
}

OrderedJson call_member(const ReplyPart& call) {
  const OrderedJson arguments = parse_ordered(call.text, "a tool call's arguments");
  return {{"id", call.id},
          {"type", "function"},
          {"function", {{"name", call.name}, {"arguments", arguments}}}};
}

}  // namespace

OrderedJson assistant_message(const Tokenizer& tokenizer, std::span<const ReplyPart> parts) {
  std::string content;
  std::string reasoning;
  OrderedJson calls = OrderedJson::array();
  for (const ReplyPart& part : parts) {
    if (part.kind == ReplyPart::Kind::ToolCall) {
      calls.push_back(call_member(part));
    } else {
      (part.kind == ReplyPart::Kind::Text ? content : reasoning) += part.text;
    }
  }
  // gpt-oss's template writes either one before a call as analysis, and refuses both.
  if (!calls.empty() && !content.empty() && !reasoning.empty() &&
      template_source(tokenizer, true).find("<|channel|>analysis") != std::string_view::npos) {
    reasoning += "\n\n" + content;
    content.clear();
  }

  OrderedJson message = {{"role", "assistant"}, {"content", content}};
  if (!reasoning.empty()) {
    message.update(reasoning_members(reasoning_key(tokenizer), reasoning, content));
  }
  if (!calls.empty()) {
    message["tool_calls"] = calls;
  }
  return message;
}

}  // namespace tenon::models
