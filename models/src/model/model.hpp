// A language model, read from either kind of file into one description.
#pragma once

#include <any>
#include <set>

#include "files/input_files.hpp"
#include "files/weights.hpp"
#include "model/family.hpp"
#include "model/layer.hpp"
#include "sampling/settings.hpp"

namespace tenon::models {

struct Model {
  std::string path;
  std::string architecture;
  Family family{};
  int64_t width = 0;
  int64_t vocabulary = 0;
  int64_t context_length = 0;
  double epsilon = 1e-5;
  double gain_offset = 0;  // what a norm adds to its stored gains
  Activation activation = Activation::Silu;
  double logit_cap = 0;  // logits become cap * tanh(logits / cap), unless it is 0
  std::vector<Layer> layers;
  std::any own_settings;                   // of a type that only the family's file knows
  std::vector<int32_t> suppressed_tokens;  // never generated
  SamplingSettings sampling;
  bool from_folder = false;
  Weights weights;
  std::set<std::string> spare_tensors;  // those that the files have, and no layer needs
  InputFiles inputs;

  static Model open(const std::filesystem::path& path);

  /// Those that were read, and all others of its folder.
  std::vector<std::string> files() const;
  void set_layer_count(int64_t count);
  /// Also lengthens the context to what a scaling is made for.
  std::shared_ptr<const Rope> make_rope(const RopeSettings& settings);
  /// That of the first attention that has one, or null.
  const Rope* first_rope() const;
  /// As in TenonModelInfo.
  int64_t short_context_length() const;
  /// Marks the tensors whose names start so.
  void mark_spare(const std::string& prefix);

  /// A tensor's name in this model's files, from its name in GGUF with "#" for the layer.
  std::string name_in_files(std::string_view name, int64_t layer) const;
  /// Null if the model lacks the tensor.
  const Weight* find(std::string_view name, int64_t layer) const;
  /// Whether a layer's matrix is [inputs, outputs]. A quantized one never is.
  bool is_transposed(const Weight& matrix) const {
    return from_folder && family.transposed_in_folders && !matrix.quantized;
  }
};

/// The name with a layer's number for its "#".
std::string with_layer(std::string name, int64_t layer);

Model read_gguf_model(const std::filesystem::path& path);
Model read_folder_model(const std::filesystem::path& folder);
/// The folder that a path stands for, if it is one, or a file in one that is no GGUF file.
std::optional<std::filesystem::path> folder_of(const std::filesystem::path& path);

}  // namespace tenon::models
