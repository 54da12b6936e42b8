// The bytes of an ONNX file, as the structs of its schema.
#pragma once

#include <map>

#include "files/mapped_file.hpp"
#include "onnx.pb-c.h"

namespace tenon::models::onnx {

struct Parsed {
  std::shared_ptr<const Onnx__ModelProto> model;
  /// The raw data of initializers that the structs lack. It lies in the parsed bytes.
  std::map<const Onnx__TensorProto*, std::string_view> left_in_place{};
};

/// Refuses a file that is damaged, or past a limit.
Parsed parse(const std::string& name, std::string_view bytes, bool copies_weights);

}  // namespace tenon::models::onnx
