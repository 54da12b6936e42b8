// A model as a GGUF file, with its matrices in another type.
#pragma once

#include "tenon/models.h"
#include "writing/settings.hpp"

namespace tenon::models {

/// Returns how many matrices went from one quantized type to another.
uint32_t write_model(const Context& context, const Model& model, const TenonWriteOptions& options,
                     const std::filesystem::path& path);

/// The tensors and the keys of a model that was read from a folder. RoPE's tensors come first.
Conversions folder_tensors(const Model& model);
void add_settings(const Model& model, GgufKeys& keys);
void add_tokenizer(const Model& model, GgufKeys& keys);
/// Both refuse the model if the file, as it is read back, is not the same model.
void require_same_settings(const Model& model, const std::filesystem::path& file);
void require_same_tokenizer(const Model& model, const std::filesystem::path& file);

}  // namespace tenon::models
