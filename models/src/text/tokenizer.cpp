#include "text/tokenizer.hpp"

#include <algorithm>
#include <numeric>

#include "chat/templates.hpp"
#include "files/limits.hpp"
#include "text/tokenizer_files.hpp"

namespace tenon::models {
namespace {

/// Each stage may multiply what the one before it gave. The shortest texts grow by what is
/// inserted.
void require_modest(size_t before, size_t after, const std::string& file) {
  limits::kGrowth.check(after / (before + limits::kInserted.most), file);
}

}  // namespace

void AddedTokens::add(Token token) {
  if (!token.content.empty() && valid_bytes(token.content) == token.content.size()) {
    lengths_[static_cast<uint8_t>(token.content[0])].insert(token.content.size());
    spellings_[token.id] = token.spelling.empty() ? token.content : token.spelling;
    tokens_.try_emplace(token.content, token);
  }
}

std::string_view AddedTokens::spelling(int32_t id) const {
  const auto found = spellings_.find(id);
  return found == spellings_.end() ? std::string_view() : found->second;
}

const AddedTokens::Token* AddedTokens::longest_at(std::string_view characters,
                                                  const Admits& admits) const {
  for (const size_t length : lengths_[static_cast<uint8_t>(characters[0])]) {
    const std::string_view place = characters.substr(0, length);
    const auto found = tokens_.find(place);
    if (found != tokens_.end() && (!admits || admits(found->second.id, place))) {
      return &found->second;
    }
  }
  return nullptr;
}

void AddedTokens::split(std::string_view characters,
                        const std::function<void(std::string_view, int32_t)>& each,
                        const Admits& admits) const {
  for (size_t at = 0; at < characters.size();) {
    const Token* found = longest_at(characters.substr(at), admits);
    if (found == nullptr) {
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
  const std::optional<std::filesystem::path> file = tokenizer_file_of(path);
  Tokenizer tokenizer = file ? read_folder_tokenizer(*file) : read_gguf_tokenizer(path);
  prepare_chat(tokenizer);
  return tokenizer;
}

std::string Tokenizer::normalized(std::string_view characters) const {
  std::string result(characters);
  for (const Normalizer& each : normalizers) {
    result = each(result);
    require_modest(characters.size(), result.size(), file);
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
    const auto add_size = [](size_t sum, const std::string& word) { return sum + word.size(); };
    require_modest(characters.size(), std::accumulate(all.begin(), all.end(), size_t{0}, add_size),
                   file);
  }
  return all;
}

}  // namespace tenon::models
