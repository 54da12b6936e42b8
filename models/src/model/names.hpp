// What a Hugging Face folder calls the tensors that Tenon knows by their GGUF names.
#pragma once

#include <string>
#include <vector>

namespace tenon::models {

/// Either name is a tensor's, or lacks its ".weight" or ".bias". "#" stands for the layer, and "*"
/// for the number of an expert that has a tensor of its own.
struct Name {
  std::string in_gguf;
  std::string in_folder;
};

/// A tensor that checkpoints name in several ways has several entries.
using Names = std::vector<Name>;

/// The names with "blk.#." and `prefix` before them.
Names in_layers(Names names, std::string_view prefix = "model.layers.#.");
/// All of `changes`, and the entries of `names` for other tensors.
Names operator|(Names names, const Names& changes);

/// Llama's names, which most families keep.
Names usual_names();
/// Those of a router and its experts, in the module "mlp".
Names usual_expert_names();

}  // namespace tenon::models
