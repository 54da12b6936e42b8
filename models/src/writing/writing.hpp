// A model as a GGUF file, with its matrices in another type.
#pragma once

#include <functional>

#include "families/model.hpp"
#include "files/gguf_writer.hpp"

namespace tenon::models {

/// `type` is "q8_0", "q4_0", "f16" or "bf16", in either case.
void write_model(const Context& context, const Model& model, std::string_view type,
                 const std::filesystem::path& path);

/// The keys of a model that was read from a folder.
void add_settings(const Model& model, GgufKeys& keys);
void add_tokenizer(const Model& model, GgufKeys& keys);
/// Both refuse the model if the file, as it is read back, is not the same model.
void require_same_settings(const Model& model, const std::filesystem::path& file);
void require_same_tokenizer(const Model& model, const std::filesystem::path& file);

}  // namespace tenon::models
