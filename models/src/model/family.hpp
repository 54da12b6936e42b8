// What a file in families/ says of its architecture.
#pragma once

#include <optional>

#include "model/names.hpp"
#include "tenon/graph.hpp"

namespace tenon::models {

class Config;
class Decoder;
class Keys;
struct Conversion;
struct Model;
struct WrittenKeys;

struct Family {
  /// As in config.json. It is empty for an entry that only gives another name in GGUF.
  std::string_view model_type{};
  /// The model types that have this one as their text_config, beside a vision or audio tower.
  std::vector<std::string_view> wrappers{};
  std::string_view name_in_gguf{};
  /// What transformers takes for the settings that config.json lacks, as JSON. Of two equal keys,
  /// the later counts.
  std::string defaults{};
  /// Each reads the settings as its peer does: transformers, and llama.cpp. The second is null if
  /// another family reads this one's GGUF files.
  void (*read_config)(const Config& config, Model& model) = nullptr;
  void (*read_keys)(const Keys& keys, Model& model) = nullptr;
  /// The logits of the decoder's chosen rows.
  Value (*logits)(Decoder& decoder) = nullptr;
  Names names{};

  /// In a Hugging Face folder the layers' matrices are [inputs, outputs].
  bool transposed_in_folders = false;
  /// In GGUF the rows of Q and K are reordered, so that each pair of RoPE lies side by side.
  bool interleaved_in_gguf = false;
  /// It is empty if `read_keys` reads the epsilon.
  std::string_view epsilon_key = "attention.layer_norm_rms_epsilon";
  /// `read_keys` reads the bounds of YaRN's ramp, so a file needs no divisors for them.
  bool yarn_ramp_in_gguf = false;
  /// These two finish what a folder's kinds of layer alone would write to GGUF. They may be null.
  void (*write_keys)(const Model& model, WrittenKeys& keys) = nullptr;
  void (*write_tensors)(const Model& model, std::vector<Conversion>& tensors) = nullptr;
  /// Names the setting for which llama.cpp would not load a model. Either may be null.
  const char* (*unknown_to_gguf)(const Model& model) = nullptr;

  /// transformers' class for a folder that names none; with `overrides_tokenizer`, for any folder.
  std::string_view tokenizer_class{};
  bool overrides_tokenizer = false;
  /// For a GGUF file that names none.
  std::string_view pre_tokenizer{};
};

/// The list is in families/families.cpp.
std::vector<Family> all_families();
/// `text_type` is the model type of a text_config, or is empty.
std::optional<Family> family_in_folder(std::string_view model_type, std::string_view text_type);
std::optional<Family> family_in_gguf(std::string_view architecture);
/// Refuses an architecture in the name of `file`, and lists those that such a file may have.
[[noreturn]] void refuse_architecture(std::string_view name, const std::string& file,
                                      bool in_folder);

}  // namespace tenon::models
