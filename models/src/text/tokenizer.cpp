#include "text/tokenizer.hpp"

#include <algorithm>

#include "error.hpp"
#include "families/model.hpp"
#include "text/chat.hpp"

namespace tenon::models {
namespace {

constexpr std::string_view kReplacement = "\ufffd";

}  // namespace

void AddedTokens::add(Token token) {
  if (token.content.empty()) {
    return;
  }
  std::vector<Token>& rivals = by_first_byte_[static_cast<uint8_t>(token.content[0])];
  const auto place =
      std::ranges::upper_bound(rivals, token.content.size(), std::greater(),
                               [](const Token& each) { return each.content.size(); });
  rivals.insert(place, std::move(token));
}

void AddedTokens::split(std::string_view characters,
                        const std::function<void(std::string_view, int32_t)>& each) const {
  for (size_t at = 0; at < characters.size();) {
    const std::vector<Token>& rivals = by_first_byte_[static_cast<uint8_t>(characters[at])];
    const auto found = std::ranges::find_if(rivals, [&](const Token& token) {
      return characters.substr(at).starts_with(token.content);
    });
    if (found == rivals.end()) {
      at += character_bytes(characters[at]);
      continue;
    }
    std::string_view before = characters.substr(0, at);
    before = found->strips_left ? trim_end(before) : before;
    if (!before.empty()) {
      each(before, kNoToken);
    }
    each(found->content, found->id);
    characters.remove_prefix(at + found->content.size());
    characters = found->strips_right ? trim_start(characters) : characters;
    at = 0;
  }
  if (!characters.empty()) {
    each(characters, kNoToken);
  }
}

Tokenizer Tokenizer::open(const std::filesystem::path& path) {
  const std::optional<std::filesystem::path> folder = folder_of(path);
  const bool named = path.extension() == ".json" && !path.stem().string().ends_with("config");
  Tokenizer tokenizer = folder ? read_json_tokenizer(named ? path : *folder / "tokenizer.json")
                               : read_gguf_tokenizer(path);
  if (const Tokens end = tokenizer.encode(end_of_turn(tokenizer), false); end.size() == 1) {
    tokenizer.ends.insert(end[0]);
  }
  return tokenizer;
}

std::string Tokenizer::normalized(std::string_view characters) const {
  std::string result(characters);
  for (const Normalizer& each : normalizers) {
    result = each(result);
  }
  return result;
}

Words Tokenizer::words(std::string_view characters, bool first) const {
  Words all{std::string(characters)};
  for (const Splitter& split : splitters) {
    Words finer;
    for (const std::string& word : all) {
      split(word, first && &word == all.data(), finer);
    }
    all = std::move(finer);
  }
  return all;
}

Tokens Tokenizer::encode(std::string_view characters, bool add_special) const {
  require_utf8(characters);
  Tokens tokens = add_special ? before : Tokens();
  bool first = true;
  const auto take = [&](std::string_view part, int32_t token) {
    if (token == kNoToken) {
      for (const std::string& word : words(part, first)) {
        bpe.encode(word, tokens);
      }
    } else {
      tokens.push_back(token);
    }
    first = false;
  };
  added.split(characters, [&](std::string_view part, int32_t token) {
    if (token == kNoToken) {
      added_normalized.split(normalized(part), take);
    } else {
      take(part, token);
    }
  });
  if (add_special) {
    tokens.insert(tokens.end(), after.begin(), after.end());
  }
  return tokens;
}

const std::string& TextStream::push(int32_t token) {
  require(token >= 0, "the token id ", token, " is out of range");
  // A model may have more rows than its tokenizer has tokens.
  pending_ += token < std::ssize(tokenizer_->bytes_of) ? tokenizer_->bytes_of[token] : "";
  ready_.clear();
  while (!pending_.empty()) {
    const Scan scan = scan_character(pending_);
    if (scan.kind == Scan::Kind::Unfinished) {
      break;
    }
    ready_ += scan.kind == Scan::Kind::Character ? std::string_view(pending_).substr(0, scan.bytes)
                                                 : kReplacement;
    pending_.erase(0, scan.bytes);
  }
  return ready_;
}

const std::string& TextStream::flush() {
  ready_ = pending_.empty() ? "" : kReplacement;
  pending_.clear();
  return ready_;
}

}  // namespace tenon::models
