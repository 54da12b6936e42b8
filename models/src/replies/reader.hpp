// Cuts the tokens that a model generates into its answer, its reasoning and its tool calls.
#pragma once

#include "replies/format.hpp"

namespace tenon::models {

struct ReplyPart {
  enum class Kind { Text, Reasoning, ToolCall } kind;
  std::string text;  // of a call: its arguments, a JSON object
  std::string name{};
  std::string id{};
};

/// Text and reasoning come in whole characters, as soon as they can start no marker. A call comes
/// whole, and one that is malformed or cut off comes as text.
class ReplyReader {
 public:
  /// If the request has no `messages`, all is text. Bad `tools` are INVALID_ARGUMENT.
  ReplyReader(std::shared_ptr<const Tokenizer> tokenizer, const OrderedJson& request,
              std::string_view prompt_text);

  /// Any token but an end token.
  std::vector<ReplyPart> push(int32_t token);
  /// All that was held back.
  std::vector<ReplyPart> finish();

 private:
  enum class Stage { Opening, Header, ReasoningStart, Reasoning, Gap, AnswerStart, Answer, Call };
  /// The next stage, or nothing to wait for more text.
  using Next = std::optional<Stage>;

  std::vector<ReplyPart> read();
  Next read_stage();
  Next read_opening();
  Next read_header();
  Next read_reasoning();
  Next read_gap();
  Next read_answer_start();
  Next read_answer();
  Next read_call();

  void drop_space();
  bool at(std::string_view markers) const;
  bool may_come(std::string_view markers) const;
  bool drop(std::string_view markers);
  void give(ReplyPart::Kind kind, size_t bytes);
  /// Gives what is before the marker and its white space. Returns whether the marker has come.
  bool give_until(ReplyPart::Kind kind, std::string_view marker);

  ReplyFormat format_;
  TextStream stream_;
  Stage stage_ = Stage::Answer;
  bool finished_ = false;
  std::string pending_;  // marked
  std::vector<ReplyPart> parts_;
};

/// The message that continues the conversation: `content`, `tool_calls`, and the reasoning where
/// this model's template looks for it.
OrderedJson assistant_message(const Tokenizer& tokenizer, std::span<const ReplyPart> parts);

}  // namespace tenon::models
