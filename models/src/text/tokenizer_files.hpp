// tokenizer.json, with what the files beside it change.
#pragma once

#include "files/json.hpp"

namespace tenon::models {

struct TokenizerFiles {
  /// In the form of tokenizer.json.
  Json description;
  /// The texts of bos_token and eos_token, or nothing.
  std::string first_token;
  std::string last_token;
  std::map<std::string, std::string> named_tokens;
};

/// Reads a tokenizer.json and its neighbours as transformers does.
TokenizerFiles read_tokenizer_files(const std::filesystem::path& file);

/// A member that must be there. An error names it.
template <class Value = std::string>
Value required(const Json& object, const char* key) {
  if (member(object, key).is_null()) {
    throw WrongMember(text(key, " is missing or null"));
  }
  return member_or(object, key, Value());
}

}  // namespace tenon::models
