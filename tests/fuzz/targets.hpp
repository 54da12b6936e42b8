// The fuzz targets. Each reads its input as far as a user's program would, and throws if that is
// refused.
#pragma once

#include <filesystem>
#include <string_view>

#include "tenon/tenon.hpp"

namespace tenon::fuzz {

void gguf(std::string_view input);
/// config.json, a zero byte, and a safetensors header; or with a second zero byte, a whole file.
void safetensors(std::string_view input);
/// tokenizer.json, tokenizer_config.json and a text, between zero bytes.
void tokenizer(std::string_view input);
/// tokenizer_config.json, a zero byte, and tokenizer.model.
void sentence_piece(std::string_view input);
/// A chat template; after a zero byte, a conversation in JSON may follow.
void chat(std::string_view input);
void npy(std::string_view input);
void onnx(std::string_view input);
/// A letter, and then a whole file of the tuning cache (F) or what stands under a valid key.
void cache(std::string_view input);
/// A letter for a program (P) or an expression, and then its instructions.
void ir(std::string_view input);

/// The model with a field or two changed, or nothing if it does not parse.
std::string changed_onnx(std::string_view input, unsigned seed);

/// An empty folder of this process.
const std::filesystem::path& scratch();
std::filesystem::path write_file(const std::filesystem::path& name, std::string_view content);
/// One thread of the CPU, with little memory and no tuning.
const Context& small_context();

}  // namespace tenon::fuzz
