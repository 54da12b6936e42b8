// A language model, read from either kind of file into one description.
#pragma once

#include <optional>

#include "files/weights.hpp"
#include "tenon/graph.hpp"

namespace tenon::models {

class Decoder;

enum class Activation { Silu, Gelu, GeluTanh };

struct RopeSettings {
  std::string type = "default";
  double base = 10000;
  int64_t dimensions = 0;  // of a head, that turn
  double factor = 1;
  double original_context = 0;
  double low_frequency_factor = 1;   // llama3
  double high_frequency_factor = 4;  // llama3
  double beta_fast = 32;             // yarn
  double beta_slow = 1;              // yarn
  double attention_factor = 0;       // yarn; 0: from the factor
  bool truncate = true;              // yarn
  std::vector<float> divisors{};     // GGUF keeps llama3's scaling as one for each pair
};

struct Rope {
  RopeSettings settings;
  std::vector<float> frequencies;
  double score_factor = 1;
  bool interleaved = false;

  /// Refuses an unknown kind of scaling, in the name of `file`.
  static Rope from(const RopeSettings& settings, const std::string& file);
};

struct LayerSettings {
  int64_t window = 0;
  bool rotates = true;
};

/// What a family of models has in common.
struct Family {
  std::vector<std::string_view> architectures;
  /// The logits of the decoder's chosen rows.
  Value (*logits)(Decoder& decoder);
  /// Hugging Face's names for GGUF's; "#" is the layer.
  std::vector<std::pair<std::string_view, std::string_view>> names;
  /// In a Hugging Face folder the layers' matrices are [inputs, outputs].
  bool transposed_in_folders = false;
};

Family llama_family();
Family gpt2_family();

struct Model {
  std::string path;
  std::string architecture;
  Family family;
  int64_t width = 0;
  int64_t hidden = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t head_size = 0;
  int64_t vocabulary = 0;
  int64_t context_length = 0;
  double epsilon = 1e-5;
  Activation activation = Activation::Silu;
  bool tied = true;  // whether the embedding may stand in for an absent output matrix
  Rope rope;
  std::vector<LayerSettings> layers;
  bool from_folder = false;
  Weights weights;

  static Model open(const std::filesystem::path& path);

  /// Sets the family, or refuses the architecture in the name of `file`.
  void set_architecture(std::string name, const std::string& file);
  /// A tensor's name in this model's files, from its name in GGUF with "#" for the layer.
  std::string name_in_files(std::string_view name, int64_t layer) const;
};

/// A size from a file's settings, which must be there and be plausible.
int64_t checked_size(std::optional<double> value, std::string_view key, const std::string& file);

Model read_gguf_model(const std::filesystem::path& path);
Model read_folder_model(const std::filesystem::path& folder);
/// The folder that a path stands for, if it is one, or a file in one that is no GGUF file.
std::optional<std::filesystem::path> folder_of(const std::filesystem::path& path);

}  // namespace tenon::models
