// Rotary position embedding: its settings, and the frequencies that follow from them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenon::models {

enum class RopeScaling { None, Linear, Llama3, Yarn };

struct RopeSettings {
  RopeScaling scaling = RopeScaling::None;
  double base = 10000;
  int64_t dimensions = 0;  // of a head, or of its first part that turns
  double factor = 1;
  double original_context = 0;
  double attention_factor = 1;       // by which turned queries and keys are longer
  double low_frequency_factor = 1;   // llama3
  double high_frequency_factor = 4;  // llama3
  double beta_fast = 32;             // yarn
  double beta_slow = 1;              // yarn
  bool truncate = true;              // yarn
  std::vector<float> divisors{};     // one for each pair: how GGUF keeps any other scaling
  /// LongRoPE: these replace the divisors in a context that is longer than the original one.
  std::vector<float> long_divisors{};
  bool interleaved = false;  // the two values of a pair lie side by side

  /// The positions that the scaling is made for, or 0 if the settings do not say.
  int64_t scaled_context() const;
};

/// YaRN's attention factor, where a model gives none.
double yarn_attention_factor(double factor, double weight = 1);

struct Rope {
  RopeSettings settings;
  std::vector<float> frequencies;
  std::vector<float> long_frequencies;  // empty unless there are long divisors

  /// Refuses settings that give no frequencies, in the name of `file`.
  static Rope from(const RopeSettings& settings, const std::string& file);
  const std::vector<float>& frequencies_in(int64_t context_length) const;
  /// Whether the two agree but for the rounding of a file's f32 settings.
  bool has_frequencies_of(const Rope& other) const;
  /// The same frequencies, from only the settings that llama.cpp reads.
  RopeSettings settings_for_gguf() const;
};

}  // namespace tenon::models
