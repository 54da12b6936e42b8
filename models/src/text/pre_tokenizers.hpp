// The pre-tokenizers that a GGUF file can name in tokenizer.ggml.pre.
#pragma once

#include "text/tokenizer.hpp"

namespace tenon::models {

struct PreTokenizer {
  /// Each match of the pattern becomes a word, and so does what lies between two.
  struct Cut {
    std::string pattern;
    bool in_thousands = false;  // rather, a match is cut before each three digits from its end
  };

  enum Trait : unsigned {
    kComposed = 1U << 0U,    // the text is normalized to NFC
    kWholeWords = 1U << 1U,  // tokenizer.json's ignore_merges
    kFirstToken = 1U << 2U,  // a text starts with it, unless a key says otherwise
    kSpaceMarks = 1U << 3U,  // pieces are SentencePiece's, and not spelled bytes
  };

  std::vector<std::string_view> names;  // Tenon writes the first
  std::vector<Cut> cuts;
  unsigned traits = 0;
  std::string_view mask{};  // a token that takes the white space before it

  bool has(Trait trait) const { return (traits & trait) != 0; }
  void add_stages(Tokenizer& tokenizer) const;
};

const std::vector<PreTokenizer>& pre_tokenizers();
/// Null for a name that is not supported.
const PreTokenizer* find_pre_tokenizer(std::string_view name);

}  // namespace tenon::models
