// A tokenizer, read from a folder's files or a GGUF file into one pipeline.
#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <set>
#include <span>

#include "text/origin.hpp"
#include "text/stages.hpp"
#include "text/word_model.hpp"

namespace tenon::models {

/// Tokens that are found whole in a text, before it is cut into words.
class AddedTokens {
 public:
  struct Token {
    std::string content;
    int32_t id = kNoToken;
    bool strips_left = false;  // takes the white space beside it
    bool strips_right = false;
    std::string spelling{};  // before it was normalized; empty: the content
  };

  /// One that is no UTF-8 stands in no text, and is left out.
  void add(Token token);
  bool empty() const { return tokens_.empty(); }
  /// Whether a token counts at `place`, which points into the text.
  using Admits = std::function<bool(int32_t id, std::string_view place)>;
  /// Gives each token, and with kNoToken each text between them. The longest at a place wins.
  void split(std::string_view characters,
             const std::function<void(std::string_view, int32_t)>& each,
             const Admits& admits = {}) const;
  /// Empty for a token that is not here.
  std::string_view spelling(int32_t id) const;

 private:
  const Token* longest_at(std::string_view characters, const Admits& admits) const;

  std::map<std::string, Token, std::less<>> tokens_;
  std::unordered_map<int32_t, std::string> spellings_;
  std::array<std::set<size_t, std::greater<>>, 256> lengths_;  // by the first byte
};

/// The variables of a chat template that hold a special token's text, such as bos_token.
using NamedTokens = std::map<std::string, std::string>;

struct TemplateSource {
  std::string file;  // and the key in it, for errors
  std::string text;
};

struct ChatTemplates;

struct Tokenizer {
  std::string file;
  AddedTokens added;             // found in the text as it is given
  AddedTokens added_normalized;  // found after the normalizers
  std::vector<Normalizer> normalizers;
  std::vector<Splitter> splitters;
  WordModel word_model;
  Tokens before;  // around a whole text
  Tokens after;
  std::vector<std::string> bytes_of;  // of each token; none for a special one
  std::set<int32_t> ends;
  std::string first_token;  // as text
  std::string last_token;
  std::string chat_template;  // the text of the default one; empty if there is none
  std::map<std::string, TemplateSource> template_sources;  // by name: default, tool_use and others
  NamedTokens named_tokens;
  std::shared_ptr<const ChatTemplates> chat;  // made of those by `open`

  static Tokenizer open(const std::filesystem::path& path);

  std::string normalized(std::string_view characters) const;
  /// `first` is set if the normalized characters start the whole text.
  Words words(std::string_view characters, bool first) const;
  Tokens encode(std::string_view characters, bool add_special) const;
  /// For a prompt, each of whose bytes has an origin that says which tokens it may be part of.
  Tokens encode(std::string_view characters, std::span<const Origin> origins,
                const std::set<int32_t>& markers) const;
  bool is_special(int32_t token) const { return bytes_of[token].empty(); }
  /// As transformers decodes: without the space that SentencePiece puts before a text.
  std::string decode(std::span<const int32_t> tokens, bool keep_special) const;
  /// The bytes of any token, special ones included. None for an id that the tokenizer lacks.
  std::string_view spelling(int32_t token) const;
};

/// GGUF's kinds of token.
enum TokenKind {
  kNormal = 1,
  kUnknown = 2,
  kControl = 3,
  kUserDefined = 4,
  kUnused = 5,
  kByte = 6
};

/// `file` is a tokenizer.json or a tokenizer.model.
Tokenizer read_folder_tokenizer(const std::filesystem::path& file);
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
