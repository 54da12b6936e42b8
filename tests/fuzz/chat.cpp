// Chat templates, and the conversations that they render.
#include "targets.hpp"
#include "tenon/models.hpp"

namespace tenon::fuzz {
namespace {

/// It has an added token of each kind, and a normalizer that moves them.
constexpr std::string_view kChatTokenizer = R"({
  "normalizer": {"type": "NFKC"},
  "model": {"vocab": {"<": 0, "s": 1, ">": 2, "<s": 3, "<s>": 4}, "merges": ["< s", "<s >"]},
  "added_tokens": [{"id": 4, "content": "<s>", "special": true},
                   {"id": 5, "content": "<|im_end|>", "special": true, "rstrip": true},
                   {"id": 6, "content": "<think>"}, {"id": 7, "content": "  "}]})";

constexpr std::string_view kConversation = R"({
  "messages": [{"role": "system", "content": " Be brief. "}, {"role": "user", "content": "ﬁ <s>"},
               {"role": "assistant", "content": "<think>a</think>b", "tool_calls": [
                 {"id": "call00001", "function": {"name": "f", "arguments": {"x": [1, 2.5]}}}]},
               {"role": "tool", "tool_call_id": "call00001", "content": "模型\n"}],
  "tools": [{"type": "function", "function": {"name": "f", "description": "d", "parameters": {
    "type": "object", "properties": {"x": {"type": "array", "description": "e"}}}}}]})";

}  // namespace

void chat(std::string_view input) {
  static const Tokenizer tokenizer(write_file("tokenizer.json", kChatTokenizer));
  const size_t end = input.find('\0');
  tokenizer.with_template(input.substr(0, end))
      .render_chat(end == std::string_view::npos ? kConversation : input.substr(end + 1));
}

}  // namespace tenon::fuzz
