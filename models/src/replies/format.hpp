// How a model marks its reasoning and its tool calls.
#pragma once

#include "replies/tools.hpp"
#include "text/tokenizer.hpp"

namespace tenon::models {

enum class CallFormat {
  None,         // no call is expected, or the format is unknown
  Hermes,       // <tool_call>{"name": "f", "arguments": {...}}</tool_call>
  QwenXml,      // <tool_call><function=f><parameter=a>...</parameter></function></tool_call>
  Llama,        // {"name": "f", "parameters": {...}}, which may follow <|python_tag|>
  MistralList,  // [TOOL_CALLS][{"name": "f", "arguments": {...}, "id": "..."}]
  MistralArgs,  // [TOOL_CALLS]f[ARGS]{...}
  MistralIds,   // [TOOL_CALLS]f[CALL_ID]...[ARGS]{...}
  Gemma,        // <|tool_call>call:f{a:<|"|>...<|"|>}<tool_call|>
  Glm,          // <tool_call>f<arg_key>a</arg_key><arg_value>...</arg_value></tool_call>
  Nemotron,     // <TOOLCALL>[{"name": "f", "arguments": {...}}]</TOOLCALL>
  Python,       // <|tool_call_start|>[f(a="...")]<|tool_call_end|>
  Harmony,      // to=functions.f<|channel|>commentary json<|message|>{...}
};

/// Text in which this byte stands before each special token's spelling is called marked. UTF-8 has
/// no such byte, so ordinary tokens that spell the same are never taken for the marker.
constexpr char kSpecialMark = '\xff';
std::string unmarked(std::string_view marked);

constexpr std::string_view kGemmaQuote = "<|\"|>";
/// These end a tool's name in the formats that write it bare.
constexpr std::string_view kNameEnds = " \t\r\n{[<>(\"\xff";
/// These end an argument's name in a call that is written as in Python.
constexpr std::string_view kKeywordEnds = " \t\r\n=,()\xff";

struct ReplyFormat {
  /// A request without `messages` has a format without markers.
  ReplyFormat(const Tokenizer& tokenizer, const OrderedJson& request, std::string_view prompt_text);

  std::string marked(std::string_view markers) const;

  ToolChoice choice;
  bool chat = false;
  bool continued = false;    // the reply goes on from the text of the last message
  bool constrained = false;  // by a schema, regex or grammar, so the answer holds no marker
  bool verbatim = false;     // by a regex or grammar, so the answer's white space counts

  bool harmony = false;  // each part of the reply is a message with a header
  enum class Reasoning { Never, Optional, Begun } reasoning = Reasoning::Never;
  std::string_view reasoning_start;
  std::string_view reasoning_end;
  std::string_view answer_gap;  // what stands between that end and a verbatim answer

  CallFormat calls = CallFormat::None;
  std::string_view call_start;

  std::map<std::string_view, int32_t> specials;  // the markers that are special tokens

 private:
  void find_reasoning(const Tokenizer& tokenizer, std::string_view source, std::string_view prompt);
  void find_continuation(const OrderedJson& request);
  void find_calls(const Tokenizer& tokenizer, const OrderedJson& request);
  void add_markers(const Tokenizer& tokenizer, std::span<const std::string_view> markers);
};

/// What the template writes for an assistant's turn that has these members and calls a tool,
/// without any white space. Empty if the template refuses it.
std::string render_probe(const Tokenizer& tokenizer, const OrderedJson& members,
                         const OrderedJson& arguments = nullptr);

}  // namespace tenon::models
