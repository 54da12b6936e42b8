// A language model, read from either kind of file into one description.
#pragma once

#include <optional>

#include "families/rope.hpp"
#include "files/input_files.hpp"
#include "files/weights.hpp"
#include "sampling/settings.hpp"
#include "tenon/graph.hpp"

namespace tenon::models {

class Config;
class Decoder;
class Keys;
struct Model;

enum class Activation { Silu, Gelu, GeluTanh, Relu };

struct LayerSettings {
  int64_t window = 0;
  bool rotates = true;
  double score_factor = 1;  // beside the usual 1 / √(head size)
};

/// Bounds on the magnitudes that a layer stores in its cache.
struct CachePeaks {
  double keys;
  double values;
};

/// An architecture: its settings, its layers, and its tensors' names in both kinds of file.
struct Family {
  std::string_view model_type;
  std::string_view name_in_gguf;
  /// What transformers takes for the settings that config.json lacks, as JSON.
  std::string defaults;
  /// Each reads the settings as its peer does: transformers, and llama.cpp.
  void (*read_config)(const Config& config, Model& model);
  void (*read_keys)(const Keys& keys, Model& model);
  /// Names the setting for which llama.cpp would not load a model. Either may be null.
  const char* (*unknown_to_gguf)(const Model& model) = nullptr;
  /// The logits of the decoder's chosen rows.
  Value (*logits)(Decoder& decoder) = nullptr;
  CachePeaks (*cache_peaks)(const Model& model, int64_t layer) = nullptr;
  /// Hugging Face's names for GGUF's; "#" is the layer.
  std::vector<std::pair<std::string_view, std::string_view>> names{};
  std::string_view epsilon_key = "attention.layer_norm_rms_epsilon";
  /// In a Hugging Face folder the layers' matrices are [inputs, outputs].
  bool transposed_in_folders = false;
  /// In GGUF the rows of Q and K are reordered, so that each pair of RoPE lies side by side.
  bool interleaved_in_gguf = false;
};

std::vector<Family> llama_families();
Family gpt2_family();

struct Model {
  std::string path;
  std::string architecture;
  Family family{};
  int64_t width = 0;
  int64_t hidden = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t head_size = 0;
  int64_t vocabulary = 0;
  int64_t context_length = 0;
  double epsilon = 1e-5;
  Activation activation = Activation::Silu;
  bool normalizes_heads = false;  // queries and keys, before RoPE
  Rope rope;                      // with no frequencies if the model has none
  std::vector<LayerSettings> layers;
  std::vector<int32_t> suppressed_tokens;  // never generated
  SamplingSettings sampling;
  bool from_folder = false;
  Weights weights;
  InputFiles inputs;

  static Model open(const std::filesystem::path& path);

  /// Those that were read, and all others of its folder.
  std::vector<std::string> files() const;
  /// Sets the family, or refuses the architecture in the name of `file`.
  void set_architecture(std::string name, const std::string& file);
  void set_layer_count(int64_t count);
  /// A tensor's name in this model's files, from its name in GGUF with "#" for the layer.
  std::string name_in_files(std::string_view name, int64_t layer) const;
  /// Null if the model lacks the tensor.
  const Weight* find(std::string_view name, int64_t layer) const;
  /// Whether a layer's matrix is [inputs, outputs]. A quantized one never is.
  bool is_transposed(const Weight& matrix) const {
    return from_folder && family.transposed_in_folders && !matrix.quantized;
  }
};

Model read_gguf_model(const std::filesystem::path& path);
Model read_folder_model(const std::filesystem::path& folder);
/// The folder that a path stands for, if it is one, or a file in one that is no GGUF file.
std::optional<std::filesystem::path> folder_of(const std::filesystem::path& path);

}  // namespace tenon::models
