#include "replies/calls.hpp"

#include "replies/cursor.hpp"
#include "replies/python_values.hpp"

namespace tenon::models {
namespace {

/// Empty if the text is no call.
using Calls = std::vector<ToolCall>;

Calls one_call(const std::string& name, const OrderedJson& arguments, const std::string& id = "") {
  return {{name, arguments, id}};
}

/// An object with a name and arguments, which some models write as a string of JSON.
Calls call_of_object(const std::optional<OrderedJson>& object) {
  if (!object || !field(*object, "name").is_string()) {
    return {};
  }
  OrderedJson arguments =
      field(*object, object->contains("arguments") ? "arguments" : "parameters");
  if (arguments.is_string()) {
    arguments = parse_value(arguments.get<std::string_view>()).value_or(arguments);
  } else if (object->size() == 1) {
    arguments = OrderedJson::object();
  }
  if (!arguments.is_object()) {
    return {};
  }
  const OrderedJson& id = field(*object, "id");
  return one_call(field(*object, "name"), arguments, id.is_string() ? id.get<std::string>() : "");
}

Calls call_with_json(Cursor& cursor, const std::string& name, const std::string& id = "") {
  const std::optional<OrderedJson> arguments = cursor.json();
  return arguments && arguments->is_object() ? one_call(name, *arguments, id) : Calls();
}

Calls parse_hermes(Cursor& cursor) {
  const Calls calls = cursor.take("<tool_call>") ? call_of_object(cursor.json()) : Calls();
  return !calls.empty() && cursor.take("</tool_call>") ? calls : Calls();
}

/// It is a string unless it reads as another of its types.
OrderedJson bare_value(std::string_view written, unsigned types) {
  const std::string_view trimmed = trim_end(trim_start(written));
  const bool may_be_string = (types & kStringType) != 0;
  const std::optional<OrderedJson> value = parse_value(trimmed);
  if (!value || value->is_string() ||
      (may_be_string && (trimmed != written || (type_of(*value) & types) == 0))) {
    return written;
  }
  return *value;
}

/// Reads a value and its end tag into the arguments. Qwen's values stand on lines of their own.
bool read_xml_argument(Cursor& cursor, const ReplyFormat& format, const std::string& key,
                       ToolCall& call) {
  const bool qwen = format.calls == CallFormat::QwenXml;
  const std::string_view end = qwen ? "</parameter>" : "</arg_value>";
  const Tool* tool = format.choice.find(call.name);
  const unsigned types = tool != nullptr ? argument_types(tool->unpacked(), key) : kAllTypes;
  // A string inside JSON may spell the end tag.
  if (const std::optional<OrderedJson> json = cursor.json_before(end, types)) {
    call.arguments[key] = *json;
    return true;
  }
  const std::optional<std::string> bare = cursor.until(end);
  if (!bare) {
    return false;
  }
  std::string_view written = *bare;
  written.remove_prefix(qwen && written.starts_with('\n') ? 1 : 0);
  written.remove_suffix(qwen && written.ends_with('\n') ? 1 : 0);
  call.arguments[key] = bare_value(written, types);
  return true;
}

Calls parse_qwen_xml(Cursor& cursor, const ReplyFormat& format) {
  const bool opened = cursor.take("<tool_call>") && cursor.take("<function=");
  const std::optional<std::string> name = opened ? cursor.word(kNameEnds) : std::nullopt;
  if (!name || !cursor.take(">")) {
    return {};
  }
  Calls calls = one_call(*name, OrderedJson::object());
  while (cursor.take("<parameter=")) {
    const std::optional<std::string> key = cursor.until(">");
    if (!key || !read_xml_argument(cursor, format, *key, calls[0])) {
      return {};
    }
  }
  return cursor.take("</function>") && cursor.take("</tool_call>") ? calls : Calls();
}

Calls parse_glm(Cursor& cursor, const ReplyFormat& format) {
  const std::optional<std::string> name =
      cursor.take("<tool_call>") ? cursor.word(kNameEnds) : std::nullopt;
  if (!name) {
    return {};
  }
  Calls calls = one_call(*name, OrderedJson::object());
  while (cursor.take("<arg_key>")) {
    const std::optional<std::string> key = cursor.until("</arg_key>");
    if (!key || !cursor.take("<arg_value>") || !read_xml_argument(cursor, format, *key, calls[0])) {
      return {};
    }
  }
  return cursor.take("</tool_call>") ? calls : Calls();
}

Calls parse_python(Cursor& cursor) {
  if (!cursor.take("<|tool_call_start|>") || !cursor.take("[")) {
    return {};
  }
  Calls calls;
  do {
    const std::optional<std::string> name = cursor.word(kNameEnds);
    OrderedJson arguments;
    if (!name || !read_python_arguments(cursor, arguments)) {
      return {};
    }
    calls.push_back({*name, arguments});
  } while (cursor.take(","));
  return cursor.take("]") && cursor.take("<|tool_call_end|>") ? calls : Calls();
}

/// Llama's built-in tools: search.call(query="text"). Its strings have no escapes.
Calls parse_llama_built_in(Cursor& cursor) {
  constexpr std::string_view kMethod = ".call";
  const std::optional<std::string> method = cursor.word(kNameEnds);
  if (!method || !method->ends_with(kMethod) || !cursor.take("(")) {
    return {};
  }
  OrderedJson arguments = OrderedJson::object();
  while (!cursor.take(")")) {
    const std::optional<std::string> key = cursor.word("=");
    std::optional<std::string> value = cursor.take("=\"") ? cursor.until("\"") : std::nullopt;
    for (Cursor ahead = cursor; value && !ahead.sees(")") && !ahead.sees(","); ahead = cursor) {
      const std::optional<std::string> more = cursor.until("\"");
      value = more ? std::optional(*value + '"' + *more) : std::nullopt;
    }
    if (!key || !value) {
      return {};
    }
    arguments[*key] = *value;
    cursor.take(",");
  }
  return one_call(method->substr(0, method->size() - kMethod.size()), arguments);
}

/// Without its tag, a call differs from an answer in JSON only by naming one of the tools.
Calls parse_llama(Cursor& cursor, const ToolChoice& choice) {
  if (cursor.take("<|python_tag|>")) {
    return cursor.sees("{") ? call_of_object(cursor.json()) : parse_llama_built_in(cursor);
  }
  Cursor ahead = cursor;
  const bool likely = ahead.take("{") && (ahead.sees("\"name\"") || ahead.sees("\"type\"") ||
                                          ahead.sees("\"parameters\""));
  const std::optional<OrderedJson> object =
      likely || ahead.starved() ? cursor.json() : std::nullopt;
  const Calls calls = object && object->size() > 1 ? call_of_object(object) : Calls();
  return !calls.empty() && choice.find(calls[0].name) != nullptr ? calls : Calls();
}

Calls parse_json_list(Cursor& cursor) {
  const std::optional<OrderedJson> list = cursor.json();
  Calls calls;
  for (size_t index = 0; list && index < list->size(); ++index) {
    const Calls one = call_of_object(std::optional<OrderedJson>(std::in_place, (*list)[index]));
    if (one.empty()) {
      return {};
    }
    calls.push_back(one[0]);
  }
  return calls;
}

Calls parse_mistral(Cursor& cursor) {
  if (!cursor.take("[TOOL_CALLS]")) {
    return {};
  }
  if (cursor.sees("[")) {
    return parse_json_list(cursor);
  }
  const std::optional<std::string> name = cursor.word(kNameEnds);
  const std::optional<std::string> id = cursor.take("[CALL_ID]") ? cursor.word(kNameEnds) : "";
  return name && id && cursor.take("[ARGS]") ? call_with_json(cursor, *name, *id) : Calls();
}

Calls parse_nemotron(Cursor& cursor) {
  const Calls calls =
      cursor.take("<TOOLCALL>") && cursor.sees("[") ? parse_json_list(cursor) : Calls();
  return !calls.empty() && cursor.take("</TOOLCALL>") ? calls : Calls();
}

bool read_gemma_value(Cursor& cursor, int depth, OrderedJson& value);

bool read_gemma_member(Cursor& cursor, int depth, OrderedJson& object) {
  const bool quoted = cursor.take(kGemmaQuote);
  const std::optional<std::string> key = quoted ? cursor.until(kGemmaQuote) : cursor.word(":");
  return key && cursor.take(":") && read_gemma_value(cursor, depth, object[*key]);
}

bool read_gemma_value(Cursor& cursor, int depth, OrderedJson& value) {
  if (cursor.take(kGemmaQuote)) {
    const std::optional<std::string> string = cursor.until(kGemmaQuote);
    value = string.value_or("");
    return string.has_value();
  }
  const bool object = cursor.take("{");
  if (!object && !cursor.take("[")) {
    const std::optional<OrderedJson> scalar = parse_value(cursor.word(",]} \n").value_or(""));
    value = scalar.value_or(nullptr);
    return scalar.has_value();
  }
  value = object ? OrderedJson::object() : OrderedJson::array();
  for (bool first = true; !cursor.take(object ? "}" : "]"); first = false) {
    if (depth == kMostCallLevels || (!first && !cursor.take(",")) ||
        !(object ? read_gemma_member(cursor, depth + 1, value)
                 : read_gemma_value(cursor, depth + 1, value.emplace_back()))) {
      return false;
    }
  }
  return true;
}

Calls parse_gemma(Cursor& cursor) {
  const bool opened = cursor.take("<|tool_call>") && cursor.take("call:");
  const std::optional<std::string> name = opened ? cursor.word(kNameEnds) : std::nullopt;
  OrderedJson arguments;
  const bool whole = name && cursor.sees("{") && read_gemma_value(cursor, 0, arguments) &&
                     cursor.take("<tool_call|>");
  return whole ? one_call(*name, arguments) : Calls();
}

/// The recipient stands before the channel or after it.
Calls parse_harmony(Cursor& cursor) {
  constexpr std::string_view kRecipient = "to=functions.";
  const std::string header = cursor.until("<|message|>").value_or("");
  const size_t found = header.find(kRecipient);
  if (found == std::string::npos) {
    return {};
  }
  const size_t start = found + kRecipient.size();
  return call_with_json(cursor,
                        header.substr(start, header.find_first_of(kNameEnds, start) - start));
}

Calls parse_in_format(const ReplyFormat& format, Cursor& cursor) {
  switch (format.calls) {
    case CallFormat::Hermes:
      return parse_hermes(cursor);
    case CallFormat::QwenXml:
      return parse_qwen_xml(cursor, format);
    case CallFormat::Llama:
      return parse_llama(cursor, format.choice);
    case CallFormat::MistralList:
    case CallFormat::MistralArgs:
    case CallFormat::MistralIds:
      return parse_mistral(cursor);
    case CallFormat::Gemma:
      return parse_gemma(cursor);
    case CallFormat::Glm:
      return parse_glm(cursor, format);
    case CallFormat::Nemotron:
      return parse_nemotron(cursor);
    case CallFormat::Python:
      return parse_python(cursor);
    case CallFormat::Harmony:
      return parse_harmony(cursor);
    case CallFormat::None:
      break;
  }
  return {};
}

}  // namespace

ParsedCalls parse_calls(const ReplyFormat& format, std::string_view marked) {
  Cursor cursor(format, marked);
  Calls calls = parse_in_format(format, cursor);
  const bool unfinished = calls.empty() && cursor.starved();
  return {std::move(calls), marked.size() - cursor.bytes_left(), unfinished};
}

}  // namespace tenon::models
