// tokenizer.json or tokenizer.model, with what the files beside it change.
#pragma once

#include "files/json.hpp"

namespace tenon::models {

struct TokenizerFiles {
  /// In the form of tokenizer.json, but that `vocab` always maps pieces to ids.
  Json description;
  /// By id, where the model has them: Unigram, and BPE from a tokenizer.model, which has no merges.
  std::vector<double> scores;
  /// The texts of bos_token and eos_token, or nothing.
  std::string first_token;
  std::string last_token;
  std::map<std::string, std::string> named_tokens;
};

/// The tokenizer.json or tokenizer.model that a model's path stands for. Nothing for a GGUF file.
std::optional<std::filesystem::path> tokenizer_file_of(const std::filesystem::path& path);
/// Reads such a file and its neighbours as transformers does.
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
