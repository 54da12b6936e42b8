// tokenizer.model, as the sentencepiece package writes it.
#pragma once

#include "text/tokenizer.hpp"

namespace tenon::models {

struct SentencePieceModel {
  struct Piece {
    std::string text;
    float score;
    TokenKind kind;
  };

  std::vector<Piece> pieces;  // by id
  bool unigram = false;       // or else BPE
  bool byte_fallback = false;
  bool adds_space = false;  // before a text
  std::string first_token;
  std::string last_token;

  static SentencePieceModel read(const std::filesystem::path& path);
};

}  // namespace tenon::models
