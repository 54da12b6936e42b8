// The bytes of an ONNX file, as the structs of its schema.
#pragma once

#include "files/mapped_file.hpp"
#include "onnx.pb-c.h"

namespace tenon::models::onnx {

/// Refuses a file that is damaged, or past a limit.
std::shared_ptr<const Onnx__ModelProto> parse(const std::string& name, std::string_view bytes);

}  // namespace tenon::models::onnx
