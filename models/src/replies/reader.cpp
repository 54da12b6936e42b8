#include "replies/reader.hpp"

#include <algorithm>
#include <random>
#include <utility>

#include "replies/calls.hpp"

namespace tenon::models {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

/// Mistral's templates accept only nine letters or digits, and the others any id.
std::string call_id(const std::string& written, CallFormat format) {
  constexpr size_t kLength = 9;
  constexpr std::string_view kAlphabet =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  const bool suits_all =
      written.size() == kLength && written.find_first_not_of(kAlphabet) == std::string::npos;
  if (suits_all || (format == CallFormat::Hermes && !written.empty())) {
    return written;
  }
  std::random_device random;
  std::string id;
  while (id.size() < kLength) {
    id += kAlphabet[random() % kAlphabet.size()];
  }
  return id;
}

/// The longest end of `written` that starts the marker.
size_t begun_bytes(std::string_view written, std::string_view marker) {
  size_t bytes = std::min(written.size(), marker.size());
  while (!written.ends_with(marker.substr(0, bytes))) {
    --bytes;
  }
  return bytes;
}

/// Whether it is the start of a harmony header that says nothing but its channel.
bool starts_plain_header(std::string_view header) {
  for (const std::string_view role : {"", "<|start|>assistant"}) {
    for (const std::string_view channel : {"analysis", "commentary", "final"}) {
      if (std::string(role).append("<|channel|>").append(channel).starts_with(header)) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

ReplyReader::ReplyReader(std::shared_ptr<const Tokenizer> tokenizer, const OrderedJson& request,
                         std::string_view prompt_text)
    : format_(*tokenizer, request, prompt_text), stream_(std::move(tokenizer)) {
  // A reader may wait long for its reply, and few replies need a schema.
  std::ranges::for_each(format_.choice.tools, &Tool::pack);
  const bool begun = format_.reasoning == ReplyFormat::Reasoning::Begun;
  if (format_.continued) {
    stage_ = begun ? Stage::Reasoning : Stage::Answer;
  } else if (format_.harmony) {
    stage_ = Stage::Header;
  } else if (begun) {
    stage_ = Stage::ReasoningStart;
  } else if (format_.reasoning == ReplyFormat::Reasoning::Optional) {
    stage_ = Stage::Opening;
  } else if (format_.chat) {
    stage_ = Stage::AnswerStart;
  }
}

std::vector<ReplyPart> ReplyReader::push(int32_t token) {
  for (const auto& [spelling, special] : format_.specials) {
    if (special == token) {
      pending_.append(stream_.flush()).append(1, kSpecialMark).append(spelling);
    }
  }
  pending_ += stream_.push(token);
  return read();
}

std::vector<ReplyPart> ReplyReader::finish() {
  pending_ += stream_.flush();
  finished_ = true;
  return read();
}

std::vector<ReplyPart> ReplyReader::read() {
  for (Next next; !pending_.empty() && (next = read_stage());) {
    stage_ = *next;
  }
  return std::exchange(parts_, {});
}

ReplyReader::Next ReplyReader::read_stage() {
  switch (stage_) {
    case Stage::Opening:
      return read_opening();
    case Stage::Header:
      return read_header();
    case Stage::ReasoningStart:
      drop_space();
      return pending_.empty() ? Next() : Stage::Reasoning;
    case Stage::Reasoning:
      return read_reasoning();
    case Stage::Gap:
      return read_gap();
    case Stage::AnswerStart:
      return read_answer_start();
    case Stage::Answer:
      return read_answer();
    case Stage::Call:
      return read_call();
  }
  return std::nullopt;
}

ReplyReader::Next ReplyReader::read_opening() {
  if (!format_.verbatim) {
    drop_space();
  }
  if (drop(format_.reasoning_start)) {
    return Stage::ReasoningStart;
  }
  return may_come(format_.reasoning_start) ? Next() : Stage::AnswerStart;
}

ReplyReader::Next ReplyReader::read_header() {
  drop_space();
  if (drop("<|end|>")) {
    return Stage::Header;
  }
  if (!at("<|start|>") && !at("<|channel|>") && !at("to=")) {
    const bool unclear =
        may_come("<|end|>") || may_come("<|start|>") || may_come("<|channel|>") || may_come("to=");
    return unclear ? Next() : Stage::Answer;
  }
  const size_t end = pending_.find(format_.marked("<|message|>"));
  const std::string header = unmarked(std::string_view(pending_).substr(0, end));
  if (end == std::string::npos) {
    return finished_ && !starts_plain_header(header) ? Stage::Answer : Next();
  }
  if (header.find("to=") != std::string::npos) {
    return Stage::Call;
  }
  pending_.erase(0, end);
  drop("<|message|>");
  const bool analysis = header.find("<|channel|>analysis") != std::string::npos;
  return analysis ? Stage::ReasoningStart : Stage::AnswerStart;
}

ReplyReader::Next ReplyReader::read_reasoning() {
  if (!give_until(ReplyPart::Kind::Reasoning, format_.reasoning_end)) {
    return std::nullopt;
  }
  drop_space();
  drop(format_.reasoning_end);
  return format_.harmony ? Stage::Header : Stage::Gap;
}

ReplyReader::Next ReplyReader::read_gap() {
  return !drop(format_.answer_gap) && may_come(format_.answer_gap) ? Next() : Stage::AnswerStart;
}

ReplyReader::Next ReplyReader::read_answer_start() {
  if (!format_.verbatim) {
    drop_space();
  }
  if (format_.call_start.empty()) {
    return pending_.empty() ? Next() : Stage::Answer;
  }
  if (at(format_.call_start) || (format_.calls == CallFormat::Llama && at("{"))) {
    return Stage::Call;
  }
  return may_come(format_.call_start) ? Next() : Stage::Answer;
}

ReplyReader::Next ReplyReader::read_answer() {
  const std::string_view end = format_.harmony ? "<|end|>" : format_.call_start;
  if (end.empty() || format_.constrained) {
    give(ReplyPart::Kind::Text, pending_.size());
  } else if (give_until(ReplyPart::Kind::Text, end)) {
    return format_.harmony ? Stage::Header : Stage::Call;
  }
  return std::nullopt;
}

ReplyReader::Next ReplyReader::read_call() {
  const ParsedCalls parsed = parse_calls(format_, pending_);
  if (parsed.unfinished && !finished_) {
    return std::nullopt;
  }
  if (parsed.calls.empty()) {
    give(ReplyPart::Kind::Text, std::min(pending_.find_first_not_of(kBlanks), pending_.size()));
    give(ReplyPart::Kind::Text,
         at(format_.call_start) ? format_.marked(format_.call_start).size() : 0);
    return Stage::Answer;
  }
  for (const ToolCall& call : parsed.calls) {
    parts_.push_back({ReplyPart::Kind::ToolCall, call.arguments.dump(), call.name,
                      call_id(call.id, format_.calls)});
  }
  pending_.erase(0, parsed.bytes);
  format_.verbatim = false;  // calls stand in place of such an answer
  return format_.harmony ? Stage::Header : Stage::AnswerStart;
}

void ReplyReader::drop_space() { pending_.erase(0, pending_.find_first_not_of(kBlanks)); }

bool ReplyReader::at(std::string_view markers) const {
  return pending_.starts_with(format_.marked(markers));
}

bool ReplyReader::may_come(std::string_view markers) const {
  return !finished_ && format_.marked(markers).starts_with(pending_);
}

bool ReplyReader::drop(std::string_view markers) {
  const bool found = at(markers);
  pending_.erase(0, found ? format_.marked(markers).size() : 0);
  return found;
}

void ReplyReader::give(ReplyPart::Kind kind, size_t bytes) {
  if (bytes == 0) {
    return;
  }
  if (parts_.empty() || parts_.back().kind != kind) {
    parts_.push_back({kind, ""});
  }
  parts_.back().text += unmarked(std::string_view(pending_).substr(0, bytes));
  pending_.erase(0, bytes);
}

bool ReplyReader::give_until(ReplyPart::Kind kind, std::string_view marker) {
  const std::string wanted = format_.marked(marker);
  const size_t found = pending_.find(wanted);
  if (found == std::string::npos && finished_) {
    give(kind, pending_.size());
    return false;
  }
  const size_t end = std::min(found, pending_.size() - begun_bytes(pending_, wanted));
  give(kind, std::string_view(pending_).substr(0, end).find_last_not_of(kBlanks) + 1);
  return found != std::string::npos;
}

}  // namespace tenon::models
