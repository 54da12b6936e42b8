#include "server/openai/logprobs.hpp"

#include <algorithm>
#include <set>

namespace tenon::host {
namespace {

/// JSON has no infinity, and OpenAI writes this in its place.
constexpr float kLeastLogprob = -9999;

float logprob_of(const TenonScoredToken& scored) {
  return std::max(kLeastLogprob, scored.log_probability);
}

JsonText scored_entry(const Tokenizer& tokenizer, const TenonScoredToken& scored) {
  const std::string piece = tokenizer.piece(scored.token);
  JsonText bytes = JsonText::list();
  for (const unsigned char byte : piece) {
    bytes.push(byte);
  }
  return JsonText::object({{"token", piece}, {"logprob", logprob_of(scored)}, {"bytes", bytes}});
}

bool starts_character(unsigned char byte) { return (byte & 0xc0U) != 0x80; }

/// A piece with a part of a character is spelled as "bytes:\xe2\x80", so that no two look alike.
std::string spelled(const std::string& piece) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  if (JsonText(piece).text().find("\\ufffd") == std::string::npos) {
    return piece;
  }
  std::string bytes = "bytes:";
  for (const unsigned char byte : piece) {
    bytes += {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
  }
  return bytes;
}

}  // namespace

void add_logprob_entry(JsonText& entries, const Tokenizer& tokenizer,
                       std::span<const TenonScoredToken> scores) {
  if (scores.empty() || tokenizer.is_end(scores[0].token)) {
    return;
  }
  JsonText alternatives = JsonText::list();
  for (const TenonScoredToken& alternative : scores.subspan(1)) {
    alternatives.push(scored_entry(tokenizer, alternative));
  }
  entries.push(scored_entry(tokenizer, scores[0]).set("top_logprobs", alternatives));
}

void LogprobColumns::add(const Tokenizer& tokenizer, std::span<const TenonScoredToken> scores) {
  if (scores.empty()) {
    return;
  }
  const std::string piece = tokenizer.piece(scores[0].token);
  tokens_.push(spelled(piece));
  logprobs_.push(logprob_of(scores[0]));
  offsets_.push(characters_);
  characters_ += std::ranges::count_if(piece, starts_character);
  // The alternatives, and then the token itself unless it is among them.
  JsonText likeliest = JsonText::object();
  std::set<std::string> keys;
  for (size_t i = 1; i <= scores.size(); ++i) {
    const TenonScoredToken& scored = scores[i % scores.size()];
    if (const auto [key, is_new] = keys.insert(spelled(tokenizer.piece(scored.token))); is_new) {
      likeliest.set_quoting(*key, logprob_of(scored));
    }
  }
  alternatives_.push(likeliest);
}

JsonText LogprobColumns::flush() {
  const auto taken = [](JsonText& column) { return std::exchange(column, JsonText::list()); };
  return JsonText::object({{"tokens", taken(tokens_)},
                           {"token_logprobs", taken(logprobs_)},
                           {"top_logprobs", taken(alternatives_)},
                           {"text_offset", taken(offsets_)}});
}

}  // namespace tenon::host
