// Where a model's files keep its chat templates, and the special tokens that these name.
#pragma once

#include "files/gguf.hpp"
#include "files/gguf_writer.hpp"
#include "files/json.hpp"
#include "text/tokenizer.hpp"

namespace tenon::models {

/// The variables that transformers makes of a tokenizer's settings, such as bos_token.
NamedTokens named_tokens_in(const Json& settings);
/// Sets the tokenizer's templates.
void read_chat_files(const std::filesystem::path& folder, Tokenizer& tokenizer);

/// Sets the templates and the named tokens of a tokenizer that is otherwise whole.
void read_chat_keys(const Gguf& gguf, Tokenizer& tokenizer);
void write_chat_keys(const Tokenizer& tokenizer, GgufKeys& keys);

}  // namespace tenon::models
