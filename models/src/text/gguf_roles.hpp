// The roles of a GGUF file's tokens, as llama.cpp finds them: by keys, and by well-known texts.
#pragma once

#include <set>

#include "files/gguf.hpp"
#include "text/word_model.hpp"

namespace tenon::models {

struct TokenRoles {
  int32_t first = kNoToken;
  int32_t last = kNoToken;
  int32_t unknown = kNoToken;
  std::set<int32_t> ends;
  /// Tokens whose kind follows from their text, whatever the file says.
  std::map<int32_t, int> kinds;
};

/// `word_model` has the file's `count` pieces.
TokenRoles read_token_roles(const Gguf& gguf, const WordModel& word_model, size_t count);
/// Whether a token of this text ends a generation without any key that says so.
bool is_known_end(std::string_view piece);

}  // namespace tenon::models
