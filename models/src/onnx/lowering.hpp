// From an ONNX graph to one of Tenon's.
#pragma once

#include <set>

#include "onnx/call.hpp"

namespace tenon::models::onnx {

const OpTable& all_ops();

/// Refuses the file with everything in it that is not supported.
void require_supported(const File& file);

/// The model with only these of its outputs, and only the nodes and weights that they need.
File with_outputs(File file, std::span<const std::string> names);

/// A shape depends on the values of these inputs of the model, by their numbers.
struct NeedsInputs {
  std::set<size_t> inputs;
  std::string cause;
};

/// Adds the model's nodes and outputs to the builder's graph.
void lower(const File& file, Builder& builder, const Terms& inputs);

}  // namespace tenon::models::onnx
