#include "replies/format.hpp"

#include "chat/prompt.hpp"
#include "error.hpp"

namespace tenon::models {
namespace {

constexpr std::string_view kContinues = "continue_final_message";

using Markers = std::array<std::string_view, 6>;

struct ReasoningStyle {
  std::string_view start;
  std::string_view answer_gap;
  Markers markers;  // the token that starts it, and the end
};

constexpr ReasoningStyle kReasoningStyles[] = {
    {"<|channel>thought", "", {"<|channel>", "<channel|>"}},
    {"[THINK]", "", {"[THINK]", "[/THINK]"}},
    {"<think>", "\n\n", {"<think>", "</think>"}},
};

constexpr Markers kHarmonyMarkers{"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>",
                                  "<|end|>"};

struct CallStyle {
  CallFormat format;
  Markers markers;  // the first one starts a call
  std::string_view probe;
};

constexpr Markers kPythonMarkers{"<|tool_call_start|>", "<|tool_call_end|>"};

constexpr CallStyle kCallStyles[] = {
    {CallFormat::Hermes,
     {"<tool_call>", "</tool_call>"},
     R"(<tool_call>{"name":"probe","arguments":{"key":"probe_value"}}</tool_call>)"},
    {CallFormat::QwenXml,
     {"<tool_call>", "</tool_call>"},
     "<tool_call><function=probe><parameter=key>probe_value</parameter></function></tool_call>"},
    {CallFormat::Llama,
     {"<|python_tag|>"},
     R"(<|end_header_id|>{"name":"probe","parameters":{"key":"probe_value"}}<|eo)"},
    {CallFormat::MistralList,
     {"[TOOL_CALLS]"},
     R"([TOOL_CALLS][{"name":"probe","arguments":{"key":"probe_value"})"},
    {CallFormat::MistralArgs,
     {"[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"},
     R"([TOOL_CALLS]probe[ARGS]{"key":"probe_value"})"},
    {CallFormat::MistralIds,
     {"[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"},
     R"([TOOL_CALLS]probe[CALL_ID]probe0001[ARGS]{"key":"probe_value"})"},
    {CallFormat::Gemma,
     {"<|tool_call>", "<tool_call|>", kGemmaQuote},
     R"(<|tool_call>call:probe{key:<|"|>probe_value<|"|>}<tool_call|>)"},
    {CallFormat::Glm,
     {"<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"},
     "<tool_call>probe<arg_key>key</arg_key><arg_value>probe_value</arg_value></tool_call>"},
    // Its template leaves out the calls of the last turn, but its instructions show the format.
    {CallFormat::Nemotron, {"<TOOLCALL>", "</TOOLCALL>"}, "<TOOLCALL>[{"},
    {CallFormat::Python, kPythonMarkers, "<|tool_call_start|>[probe(key='probe_value')]"},
    {CallFormat::Python, kPythonMarkers, R"(<|tool_call_start|>[probe(key="probe_value")])"},
    // Some templates of LFM2 list the tools, but write no calls.
    {CallFormat::Python, kPythonMarkers, "<|im_start|>systemListoftools:"},
};

constexpr std::string_view kProbe = R"({
  "tools": [{"type": "function", "function": {"name": "probe", "description": "Probes.",
    "parameters": {"type": "object", "required": ["key"],
      "properties": {"key": {"type": "string", "description": "A key."}}}}}],
  "messages": [{"role": "user", "content": "Probe."},
    {"role": "assistant", "content": "", "tool_calls": [{"id": "probe0001", "type": "function",
      "function": {"name": "probe", "arguments": {"key": "probe_value"}}}]}]})";

bool holds(std::string_view whole, std::string_view part) {
  return whole.find(part) != std::string_view::npos;
}

int32_t added_token(const Tokenizer& tokenizer, std::string_view spelling) {
  int32_t found = kNoToken;
  const auto take = [&](std::string_view part, int32_t token) {
    if (token != kNoToken && part.size() == spelling.size()) {
      found = token;
    }
  };
  tokenizer.added.split(spelling, take);
  tokenizer.added_normalized.split(spelling, take);
  return found;
}

}  // namespace

std::string unmarked(std::string_view marked) {
  std::string plain(marked);
  std::erase(plain, kSpecialMark);
  return plain;
}

ReplyFormat::ReplyFormat(const Tokenizer& tokenizer, const OrderedJson& request,
                         std::string_view prompt_text)
    : choice(request), chat(!field(request, "messages").is_null()) {
  if (!choice.forced) {
    verbatim = !field(request, "regex").is_null() || !field(request, "grammar").is_null();
    constrained = verbatim || !field(request, "schema").is_null();
  }
  const OrderedJson& continues = field(field(request, "arguments"), kContinues);
  continued = chat && !continues.is_null() && continues != false;
  if (chat) {
    const bool with_tools = !field(request, "tools").is_null();
    find_reasoning(tokenizer, template_source(tokenizer, with_tools), trim_end(prompt_text));
  }
  if (continued) {
    find_continuation(request);
  }
  if (chat && !choice.tools.empty()) {
    find_calls(tokenizer, request);
  }
}

void ReplyFormat::find_reasoning(const Tokenizer& tokenizer, std::string_view source,
                                 std::string_view prompt) {
  if ((continued || prompt.ends_with("<|start|>assistant")) && holds(source, "<|channel|>")) {
    harmony = true;
    reasoning_end = "<|end|>";
    add_markers(tokenizer, kHarmonyMarkers);
    return;
  }
  // Some models reason though their template never says so.
  const auto evidence = [&](const ReasoningStyle& style) {
    const std::string_view end = style.markers[1];
    return std::tuple(prompt.ends_with(style.start), holds(source, end),
                      added_token(tokenizer, end) != kNoToken);
  };
  const ReasoningStyle& style = *std::ranges::max_element(kReasoningStyles, {}, evidence);
  const auto [begun, in_template, in_vocabulary] = evidence(style);
  if ((begun || in_template || in_vocabulary) && !prompt.ends_with(style.markers[1])) {
    reasoning = begun ? Reasoning::Begun : Reasoning::Optional;
    reasoning_start = style.start;
    reasoning_end = style.markers[1];
    answer_gap = style.answer_gap;
    add_markers(tokenizer, style.markers);
  }
}

/// The reply is reasoning if it continues another member than the content, or a content that has
/// only begun to reason.
void ReplyFormat::find_continuation(const OrderedJson& request) {
  const OrderedJson& member = request["arguments"][kContinues];
  const OrderedJson& messages = request["messages"];
  const OrderedJson& content = field(messages.empty() ? messages : messages.back(), "content");
  const auto written = trim_start(content.is_string() ? content.get<std::string_view>() : "");
  const bool begun =
      (member.is_string() && member != "content") ||
      (!harmony && written.starts_with(reasoning_start) && !holds(written, reasoning_end));
  reasoning = begun && !reasoning_end.empty() ? Reasoning::Begun : Reasoning::Never;
}

void ReplyFormat::find_calls(const Tokenizer& tokenizer, const OrderedJson& request) {
  if (harmony) {
    calls = CallFormat::Harmony;
    return;
  }
  const std::string written =
      render_probe(tokenizer, OrderedJson::object(), field(request, "arguments"));

  for (const CallStyle& style : kCallStyles) {
    if (holds(written, style.probe)) {
      calls = style.format;
      call_start = style.markers[0];
      add_markers(tokenizer, style.markers);
      return;
    }
  }
}

void ReplyFormat::add_markers(const Tokenizer& tokenizer,
                              std::span<const std::string_view> markers) {
  for (const std::string_view marker : markers) {
    const int32_t token = added_token(tokenizer, marker);
    if (token != kNoToken && tokenizer.is_special(token)) {
      specials[marker] = token;
    }
  }
}

std::string ReplyFormat::marked(std::string_view markers) const {
  std::string result(markers);
  for (const auto& [spelling, token] : specials) {
    for (size_t at = 0; (at = result.find(spelling, at)) != std::string::npos; at += 2) {
      result.insert(at, 1, kSpecialMark);
    }
  }
  return result;
}

std::string render_probe(const Tokenizer& tokenizer, const OrderedJson& members,
                         const OrderedJson& arguments) {
  OrderedJson conversation = parse_ordered(kProbe, "the probe");
  conversation["messages"].back().update(members);
  if (arguments.is_object()) {
    conversation["arguments"] = arguments;
    conversation["arguments"].erase(kContinues);
  }
  try {
    std::string written = render_chat(tokenizer, conversation).text;
    std::erase_if(written, [](char each) { return each == ' ' || each == '\n'; });
    return written;
  } catch (const Error&) {
    return "";
  }
}

}  // namespace tenon::models
