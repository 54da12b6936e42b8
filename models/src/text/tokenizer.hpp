// A tokenizer, read from tokenizer.json or a GGUF file into one pipeline.
#pragma once

#include <array>
#include <filesystem>
#include <set>

#include "text/bpe.hpp"
#include "text/stages.hpp"

namespace tenon::models {

/// Tokens that are found whole in a text, before it is cut into words.
class AddedTokens {
 public:
  struct Token {
    std::string content;
    int32_t id = kNoToken;
    bool strips_left = false;  // takes the white space beside it
    bool strips_right = false;
  };

  void add(Token token);
  /// Gives each token, and with kNoToken each text between them. The longest at a place wins.
  void split(std::string_view characters,
             const std::function<void(std::string_view, int32_t)>& each) const;

 private:
  std::array<std::vector<Token>, 256> by_first_byte_;  // the longest first
};

struct Tokenizer {
  std::string file;
  AddedTokens added;             // found in the text as it is given
  AddedTokens added_normalized;  // found after the normalizers
  std::vector<Normalizer> normalizers;
  std::vector<Splitter> splitters;
  Bpe bpe;
  Tokens before;  // around a whole text
  Tokens after;
  std::vector<std::string> bytes_of;  // of each token; none for a special one
  std::set<int32_t> ends;
  std::string chat_template;
  std::string first_token;  // as text, for chat formats
  std::string last_token;

  static Tokenizer open(const std::filesystem::path& path);

  std::string normalized(std::string_view characters) const;
  Tokens encode(std::string_view characters, bool add_special) const;
};

Tokenizer read_json_tokenizer(const std::filesystem::path& file);
Tokenizer read_gguf_tokenizer(const std::filesystem::path& path);

/// Holds back the bytes of a character until it is whole.
class TextStream {
 public:
  explicit TextStream(std::shared_ptr<const Tokenizer> tokenizer)
      : tokenizer_(std::move(tokenizer)) {}

  const std::string& push(int32_t token);
  const std::string& flush();

 private:
  std::shared_ptr<const Tokenizer> tokenizer_;
  std::string pending_;
  std::string ready_;
};

}  // namespace tenon::models
