// A model's own functions, which are written out where they are called.
#pragma once

#include "onnx/file.hpp"

namespace tenon::models::onnx {

struct Function {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes defaults;
  std::vector<Node> nodes;
};
/// By the op that calls each.
using Functions = std::map<std::string, Function>;

/// Rejects calls that nest too deeply, or that multiply into too many nodes.
void inline_functions(Subgraph& graph, const Functions& functions);

}  // namespace tenon::models::onnx
