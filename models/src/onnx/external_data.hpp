// Where the external data of an ONNX file may lie.
#pragma once

#include <filesystem>

namespace tenon::models::onnx {

/// The file that `location` names beside `model`. It rejects a name or a link that leads elsewhere,
/// since a model from a stranger could otherwise read any file into its results.
std::filesystem::path external_data_path(const std::filesystem::path& model,
                                         const std::filesystem::path& location);

}  // namespace tenon::models::onnx
