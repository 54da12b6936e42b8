// How BERT prepares a text for WordPiece.
#pragma once

#include "text/tokenizer.hpp"

namespace tenon::models {

struct BertNormalizer {
  bool cleans = true;      // drops control characters, and makes all white space a space
  bool spaces_han = true;  // makes each Chinese character a word
  bool strips_accents = true;
  bool lowers = true;

  void add_stages(Tokenizer& tokenizer) const;
};

/// Cuts at white space, and around each mark of punctuation.
void add_bert_splitters(Tokenizer& tokenizer);

}  // namespace tenon::models
