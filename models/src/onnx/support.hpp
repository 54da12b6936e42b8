// What is checked and cut when a model is opened.
#pragma once

#include "onnx/file.hpp"

namespace tenon::models::onnx {

/// Refuses the file with everything in it that is not supported.
void require_supported(const File& file);

/// The model with only these of its outputs, and only the nodes and weights that they need.
File with_outputs(File file, std::span<const std::string> names);

}  // namespace tenon::models::onnx
