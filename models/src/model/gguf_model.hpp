// What families read GGUF's keys with.
#pragma once

#include "error.hpp"
#include "files/gguf.hpp"
#include "model/model.hpp"

namespace tenon::models {

/// The keys that start with an architecture's name.
class Keys {
 public:
  Keys(const Gguf& file, const std::string& architecture)
      : gguf(file), prefix_(architecture + ".") {}

  std::optional<double> number(const std::string& key) const { return gguf.number(prefix_ + key); }
  std::optional<std::string_view> string(const std::string& key) const {
    return gguf.string(prefix_ + key);
  }
  bool is_list(const std::string& key) const { return gguf.numbers(prefix_ + key).size() > 1; }
  std::vector<int64_t> integers(const std::string& key) const {
    return gguf.integers(prefix_ + key);
  }
  double required(const std::string& key) const;
  double positive(const std::string& key, double otherwise) const;
  int64_t size(const std::string& key, std::optional<double> otherwise = {}) const;
  /// A size that may be 0, as it is if the key is absent.
  int64_t size_or_zero(const std::string& key) const;
  /// A whole number for each layer, from a list or from one value. It is empty for an absent key.
  std::vector<int64_t> per_layer(const std::string& key, const Model& model) const;
  /// The same for a size, which must be there.
  std::vector<int64_t> sizes(const std::string& key, const Model& model) const;
  /// Refuses a key that is there with another value.
  void require(const std::string& key, int64_t value, std::string_view reason) const;

  template <class... Parts>
  [[noreturn]] void refuse(const std::string& key, const Parts&... cause) const {
    models::refuse(gguf.name(), prefix_, key, cause...);
  }

  const Gguf& gguf;

 private:
  std::string prefix_;
};

/// The sizes of the heads. `key_heads` replaces the key that has their number, unless it is 0.
Attention read_heads(const Keys& keys, const Model& model, int64_t key_heads = 0);
/// For an architecture that has no experts.
Dense read_dense(const Keys& keys);
/// Gated experts whose chosen weights are a softmax.
Experts read_experts(const Keys& keys);
/// A layer with such experts if the file has any, and else with a dense part.
Layer with_feed_forward(const Keys& keys, Mixer mixer);
/// Replaces a router's settings by the file's: its groups, its scale, and whether it normalizes.
void read_router(const Keys& keys, Router& router);
/// Leaves out the last layers, which predict further tokens.
void skip_prediction_layers(const Keys& keys, Model& model);
/// Whether each layer has the window: by the file's list, or else all but each `period`th.
std::vector<int64_t> sliding_layers(const Keys& keys, const Model& model, int64_t period);

/// RoPE that turns the first rope.dimension_count values of a head.
RopeSettings read_rope_settings(const Keys& keys, const Model& model, int64_t head_size);
/// For an architecture that turns whole heads.
RopeSettings read_whole_rope(const Keys& keys, const Model& model, int64_t head_size);
/// The bounds of YaRN's ramp, which only some architectures take from the file.
void read_yarn_ramp(const Keys& keys, RopeSettings& settings);
/// A tensor of RoPE's divisors. It is empty if the model lacks it.
std::vector<float> divisors_in(const Model& model, std::string_view name);
/// Files of release 1.0 have a folder's YaRN factors under keys that llama.cpp ignores. They bear
/// no mark, and are known by the keys that they have and lack.
bool written_by_release_1_0(const Gguf& gguf);

}  // namespace tenon::models
