// From tokens back to text.
#include "error.hpp"
#include "text/tokenizer.hpp"

namespace tenon::models {
namespace {

constexpr std::string_view kReplacement = "\ufffd";

/// Moves the whole characters of `pending` to `ready`. Bytes that form none give U+FFFD.
void move_characters(std::string& pending, std::string& ready) {
  std::string_view rest = pending;
  while (!rest.empty()) {
    const Scan scan = scan_character(rest);
    if (scan.kind == Scan::Kind::Unfinished) {
      break;
    }
    ready += scan.kind == Scan::Kind::Character ? rest.substr(0, scan.bytes) : kReplacement;
    rest.remove_prefix(scan.bytes);
  }
  pending.erase(0, pending.size() - rest.size());
}

/// Whether it is one of SentencePiece's pieces such as <0x0A>.
bool is_fallback_byte(const Tokenizer& tokenizer, int32_t token) {
  const std::string_view bytes = tokenizer.spelling(token);
  if (!tokenizer.word_model.byte_fallback || bytes.size() != 1) {
    return false;
  }
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  const auto value = static_cast<uint8_t>(bytes[0]);
  const std::string piece{'<', '0', 'x', kDigits[value / 16], kDigits[value % 16], '>'};
  return tokenizer.word_model.find(piece) == token;
}

/// A run of such pieces that is not UTF-8 as a whole gives U+FFFD for each of them.
void end_fallback_run(std::string& run, std::string& bytes) {
  if (valid_bytes(run) == run.size()) {
    bytes += run;
  } else {
    for (size_t i = 0; i < run.size(); ++i) {
      bytes += kReplacement;
    }
  }
  run.clear();
}

bool marks_a_leading_space(const Tokenizer& tokenizer) {
  const Words words = tokenizer.words(tokenizer.normalized("a"), true);
  return tokenizer.word_model.method == WordModel::Method::WordPiece ||
         (!words.empty() && words[0].starts_with(kSpaceMark));
}

}  // namespace

std::string_view Tokenizer::spelling(int32_t token) const {
  if (token < 0 || token >= std::ssize(bytes_of)) {
    return {};
  }
  if (!bytes_of[token].empty()) {
    return bytes_of[token];
  }
  const std::string_view special = added.spelling(token);
  return special.empty() ? added_normalized.spelling(token) : special;
}

std::string Tokenizer::decode(std::span<const int32_t> tokens, bool keep_special) const {
  std::string bytes;
  std::string run;
  for (const int32_t token : tokens) {
    require(token >= 0, "the token id ", token, " is out of range");
    if (token >= std::ssize(bytes_of) || (bytes_of[token].empty() && !keep_special)) {
      continue;
    }
    if (is_fallback_byte(*this, token)) {
      run += bytes_of[token];
    } else {
      end_fallback_run(run, bytes);
      bytes += spelling(token);
    }
  }
  end_fallback_run(run, bytes);

  std::string characters;
  move_characters(bytes, characters);
  characters += bytes.empty() ? "" : kReplacement;
  if (characters.starts_with(' ') && marks_a_leading_space(*this)) {
    characters.erase(0, 1);
  }
  return characters;
}

const std::string& TextStream::push(int32_t token) {
  require(token >= 0, "the token id ", token, " is out of range");
  // A model may have more rows than its tokenizer has tokens.
  pending_ += token < std::ssize(tokenizer_->bytes_of) ? tokenizer_->bytes_of[token] : "";
  ready_.clear();
  move_characters(pending_, ready_);
  return ready_;
}

const std::string& TextStream::flush() {
  ready_ = pending_.empty() ? "" : kReplacement;
  pending_.clear();
  return ready_;
}

}  // namespace tenon::models
